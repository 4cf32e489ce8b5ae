name: dask
address: null # a running scheduler, as tls://host:8786; without one, a local cluster is started
patience: 60 # seconds without any worker before the run gives up
