# @package _global_
# The CI-sized form of any study. The study's own `smoke` block is applied on top of this.
profile: smoke
reps: 20 # at most
target_mcse: null
backend: serial # starting workers would take longer than the fits
workers: null
