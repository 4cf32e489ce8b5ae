# Some of functions.py, in R.

draw_one <- function(n, delta, edit) rnorm(n) + delta + edit

draw_many <- function(size, n, delta, edit) matrix(rnorm(size * n), size) + delta + edit

centre <- function(data, base, edit) (if (is.matrix(base)) rowMeans(base) else mean(base)) + 1 + edit

tuned <- function(data, start, k, form, fails, edit) {
  if (fails && data[2] * k > 2.8) stop("too far")
  value <- start * k + edit
  se <- if (fails && data[4] < -1.8) NA_real_ else 0.2 + abs(data[4]) / 3
  lost <- if (fails && data[3] > 2) NA_real_ else 0
  more <- list(model = data[1:2] * k, info = list(third = data[3]))
  vector <- list(value = c(value, value + lost), se = c(se, 2 * se))
  switch(form,
    named = list(a = c(list(value = value, se = se), more), b = vector),
    vector = c(vector, more),
    scalar = c(list(value = value + lost, se = se), more)
  )
}
