# @package _global_
# The study as it is written.
profile: full
