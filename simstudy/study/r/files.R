# Notices the files that R opens. `source`, `read.csv`, `readRDS` and the like all go through these connections.

is_loading <- TRUE
loaded_files <- list() # those that were read while the user's file loaded
opened <- character()  # since Python last asked: the paths, named "read" or "write"

take_opened_files <- function() {
  if (!length(opened)) return(NULL)
  taken <- list(enc2utf8(unname(opened)), names(opened))
  opened <<- character()
  taken
}

finish_loading <- function() {
  is_loading <<- FALSE
  loaded_files
}

# A relative path is looked for in the working folder, as R does, and also beside the user's file.
located <- function(path, folder) {
  beside <- file.path(folder, path)
  if (grepl("^([/\\\\~]|[A-Za-z]:)", path) || !file.exists(beside)) return(path)
  if (file.exists(path) && length(unique(tools::md5sum(c(path, beside)))) > 1L) {
    stop(sprintf("%s could mean %s or %s, which differ; give its full path", path, normalizePath(path), beside), call. = FALSE)
  }
  beside
}

# `copies` are the files that an earlier process read while it loaded, named as the code asked for them.
# They stand in for the files on disk, which may have been edited since, or be on another machine.
watch_files <- function(folder, copies) {
  own_folders <- paste0(normalizePath(c(R.home(), .libPaths(), tempdir()), "/"), "/")

  note <- function(asked, mode) {
    if (!is.character(asked) || length(asked) != 1L || asked %in% c("", "stdin")) return(asked)
    is_write <- grepl("^[wa]", mode)
    if (is_loading && !is_write && !is.na(number <- match(asked, names(copies)))) {
      path <- tempfile()
      writeBin(copies[[number]], path)
      copies <<- copies[-number]
    } else {
      path <- if (is_write || !nzchar(mode) && file.exists(asked)) asked else located(asked, folder)
      if (!file.exists(path)) return(path)
      path <- normalizePath(path, "/")
      if (any(startsWith(path, own_folders))) return(path)
    }
    if (!is_loading) {
      opened <<- c(opened, structure(path, names = if (is_write) "write" else "read"))
    } else if (!is_write) {
      loaded_files[[length(loaded_files) + 1L]] <<- list(asked = asked, path = path)
    }
    path
  }

  for (name in c("file", "gzfile", "bzfile", "xzfile")) {
    connection <- get(name, baseenv())
    body(connection) <- bquote({
      description <- .(note)(description, open)
      .(body(connection))
    })
    unlockBinding(name, baseenv())
    assign(name, connection, baseenv())
    lockBinding(name, baseenv())
  }
}
