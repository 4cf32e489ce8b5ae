"""Plans what is missing, runs it on a backend, and stores the results."""
