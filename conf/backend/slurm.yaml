# `workers` is the number of jobs. Every key but name, patience and host goes to dask-jobqueue.
name: slurm
cores: 1 # of one job
memory: 2GB
walltime: "01:00:00"
queue: null
host: null # the name under which the nodes reach this machine; by default its host name
patience: 3600 # seconds without any worker before the run gives up
