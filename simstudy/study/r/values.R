# Turns an R value into vectors without attributes, in lists that begin with their kind. reading.py reads them.

for_python <- function(x) {
  if (is.null(x)) return(NULL)
  kept <- names(attributes(x))
  if (is.atomic(x)) {
    # NumPy's integers and booleans have no NA, so only the original can say what such a vector was.
    is_plain <- is.double(x) || is.raw(x) || !anyNA(x) || (length(x) == 1L && is.null(kept))
    if (is.null(kept) && is_plain) return(bare(x))
    if (is.factor(x)) return(if (length(kept) == 2L) factor_for_python(x) else object_for_python(x))
    labels <- if (is.null(dim(x))) list(names(x)) else dimnames(x)
    is_plain <- is_plain && identical(kept, "dim")
    return(list("array", bare(x), as.vector(dim(x)), lapply(unname(labels), joined), as.vector(attr(x, "conf.level")), if (!is_plain) whole(x)))
  }
  if (is.data.frame(x) && has_usable_names(x) && all(vapply(x, is_column, NA, nrow(x)))) return(frame_for_python(x))
  if (typeof(x) == "list" && (is.null(kept) || (identical(kept, "names") && has_usable_names(x)))) {
    return(list("list", if (length(kept)) enc2utf8(names(x)), lapply(unname(x), for_python)))
  }
  object_for_python(x)
}

object_for_python <- function(x) list("object", class(x)[1L], whole(x))

bare <- function(x) {
  attributes(x) <- NULL
  if (is.character(x)) enc2utf8(x) else x
}

whole <- function(x) serialize(x, NULL, xdr = FALSE)

# One string is much quicker to send than many, and labels are seldom looked at.
joined <- function(labels) if (length(labels)) enc2utf8(paste(labels, collapse = "\037"))

has_usable_names <- function(x) all(nzchar(names(x))) && !anyNA(names(x)) && !anyDuplicated(names(x))

is_column <- function(x, rows) is.atomic(x) && !is.raw(x) && length(x) == rows

factor_for_python <- function(x) list("factor", bare(x), bare(levels(x)), is.ordered(x))

frame_for_python <- function(x) {
  columns <- unname(as.list(x))
  is_plain_column <- function(column) {
    if (is.factor(column)) length(attributes(column)) == 2L else is.null(attributes(column)) && (is.double(column) || !anyNA(column))
  }
  has_row_names <- .row_names_info(x) > 0L
  is_plain <- identical(class(x), "data.frame") && length(attributes(x)) == 3L && !has_row_names && all(vapply(columns, is_plain_column, NA))
  columns <- lapply(columns, function(column) if (is.factor(column)) factor_for_python(column) else bare(column))
  row_names <- attr(x, "row.names")
  list("frame", enc2utf8(names(x)), columns, if (is.character(row_names)) enc2utf8(row_names), if (!is_plain) whole(x))
}
