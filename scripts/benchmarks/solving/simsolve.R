design <- createDesign(N = NA, d = c(0.3, 0.5, 0.8))
Generate <- function(condition, fixed_objects) with(condition, list(x = rnorm(N), y = rnorm(N, d)))
Analyse <- function(condition, dat, fixed_objects) {
    fits <<- fits + 1
    c(p = t.test(dat$x, dat$y, var.equal = TRUE)$p.value)
}
Summarise <- function(condition, results, fixed_objects) EDR(results, alpha = 0.05)
fits <- 0
set.seed(1)
setwd(tempdir())
seconds <- system.time(invisible(capture.output(solved <- SimSolve(design, b = 0.8, interval = c(5, 500),
    generate = Generate, analyse = Analyse, summarise = Summarise, verbose = FALSE))))
cat(seconds[[1]] + seconds[[2]], fits, solved$N)
