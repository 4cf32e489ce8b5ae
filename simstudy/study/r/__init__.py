"""Functions written in R. Each R file runs in an R process of its own."""
