# Finds a function's arguments, and all that its results depend on. Where in doubt, it includes too much.

describe <- function(name, attached) {
  globals <- ls(globalenv(), all.names = TRUE)
  globals <- setdiff(globals, c(".Random.seed", stopwatches()))
  functions <- Filter(function(name) is.function(globalenv()[[name]]), globals)
  if (!name %in% functions) return(list(functions = as.list(functions)))
  found <- dependencies(name, globals, functions)
  # Loading them now keeps that time out of the first fit.
  is_installed <- vapply(found$packages, requireNamespace, NA, quietly = TRUE)
  arguments <- as.list(formals(args(globalenv()[[name]])))
  has_default <- !vapply(arguments, identical, NA, quote(expr = ))
  defaults <- lapply(arguments[has_default], constant_default, names(arguments))
  list(
    arguments = as.list(names(arguments)),
    defaults = defaults,
    signature = charToRaw(paste(deparse(list(names(arguments), defaults), control = "digits17"), collapse = "")),
    parts = lapply(found$parts, serialize, NULL, version = 2L),
    versions = versions(c(attached, found$packages[is_installed])),
    absent = as.list(setdiff(found$packages[!is_installed], found$optional)),
    watched = as.list(c(.libPaths(), found$files, file.path(find.package(loadedNamespaces()), "DESCRIPTION")))
  )
}

# The value of a default such as -1 or c(1, 2). One that only the call can work out stays an expression.
constant_default <- function(default, arguments) {
  operators <- c("c", "(", "-", "+", "*", "/", "^", ":", "sqrt", "log", "exp", "rep", "seq", "list")
  variables <- all.vars(default)
  is_constant <- all(setdiff(all.names(default), variables) %in% operators) && !any(variables %in% arguments)
  if (is_constant) tryCatch(eval(default, globalenv()), error = function(condition) default) else default
}

dependencies <- function(name, globals, functions) {
  code <- character() # the text of all the code that has been reached
  namespaces <- character()
  environments <- list()
  is_compiled <- FALSE

  # The same structure, without comments, layout, compiled forms and addresses.
  content <- function(x) {
    if (is.atomic(x) && is.null(attributes(x))) {
      if (is.character(x) && length(x) <= 100L) code <<- c(code, encodeString(x, quote = "\"")) # it may be a formula or a function's name
      return(x)
    }
    if (is.environment(x)) return(environment_content(x))
    if (typeof(x) == "externalptr") is_compiled <<- TRUE
    inside <- if (is.function(x)) {
      list(text_of(x), if (!is.primitive(x)) content(environment(x)))
    } else if (is.language(x)) {
      text_of(x)
    } else if (is.list(x)) {
      lapply(as.list(unclass(x)), content)
    } else if (is.atomic(x)) {
      bare(x)
    }
    kept <- attributes(x)
    list(typeof(x), inside, lapply(kept[!names(kept) %in% c("srcref", "srcfile", "wholeSrcref")], content))
  }

  text_of <- function(x) {
    text <- deparse(x, 500L, control = c("keepInteger", "keepNA", "niceNames", "hexNumeric"))
    is_compiled <<- is_compiled || any(grepl("<pointer: |\\.(Call|C|Fortran|External)\\(", text))
    code <<- c(code, text)
    gsub("<pointer: [^>]*>", "<pointer>", text)
  }

  environment_content <- function(x) {
    if (isNamespace(x)) namespaces <<- c(namespaces, getNamespaceName(x))
    if (identical(x, emptyenv()) || identical(x, topenv(x))) return(environmentName(x))
    if (!is.na(seen <- Position(function(other) identical(other, x), environments))) return(seen)
    environments[[length(environments) + 1L]] <<- x
    own <- sort(names(x), method = "radix")
    values <- lapply(own, function(name) content(tryCatch(x[[name]], error = function(condition) NULL)))
    list(own, values, content(parent.env(x)))
  }

  statements <- top_level_statements()
  own_search_path <- grep("^\\.GlobalEnv$|^Autoloads$|:", search(), value = TRUE, invert = TRUE)
  parts <- list(
    "the top-level code" = text_of(statements),
    "what is attached" = lapply(own_search_path, function(name) content(as.list(as.environment(name), sorted = TRUE)))
  )
  # Statements that make settings use globals on the function's behalf. The rest are scratch work.
  settings <- deparse(Filter(makes_a_setting, statements))
  waiting <- c(name, intersect(words_in(settings), globals), Filter(is_called_implicitly, functions))
  code <- code[-seq_along(parts[[1L]])]
  while (length(waiting)) {
    for (global in unique(waiting)) parts[[global]] <- list(content(globalenv()[[global]]))
    words <- words_in(code)
    reached <- c(intersect(words, globals), functions[sub("\\.[^.]*$", "", functions) %in% words]) # with methods
    if (any(c("get", "get0", "mget", "parse", "str2lang", "as.name", "as.symbol") %in% words)) reached <- globals
    if (any(grepl("match\\.fun\\(|do\\.call\\((?!\"?(c|rbind|cbind)\\b)", code, perl = TRUE))) reached <- c(reached, functions)
    waiting <- setdiff(reached, names(parts))
  }

  # Compiled code reads its files unseen, so any string that names a file counts.
  files <- files_named_in(lapply(loaded_files, parsed))
  if (is_compiled) {
    parts[["the compiled code"]] <- list(lapply(lapply(loaded_files, parsed), text_of), unname(tools::md5sum(files)))
  }
  asked_for <- "(?:library|loadNamespace)\\(\"?([[:alnum:].]+)\"?(?![^)]*character.only)[,)]"
  optional <- matches("require(?:Namespace)?\\(\"?([[:alnum:].]+)", code)
  without_strings <- gsub("\"(\\\\.|[^\"])*\"", "", code, perl = TRUE)
  packages <- c(namespaces, matches("([[:alpha:]][[:alnum:].]*):::?[[:alpha:].`]", without_strings), matches(asked_for, code), optional)
  list(parts = parts, packages = unique(packages), optional = optional, files = files)
}

matches <- function(pattern, text) {
  found <- unlist(regmatches(text, gregexpr(pattern, text, perl = TRUE)))
  unique(sub(pattern, "\\1", found, perl = TRUE))
}

# The name before an = is that of an argument, and not of a global.
words_in <- function(text) unique(unlist(strsplit(gsub("[[:alnum:]._]+ = ", "", text), "[^[:alnum:]._]+")))

# An operator, a replacement function or an S3 method is called without its name being written.
is_called_implicitly <- function(name) {
  dots <- gregexpr(".", name, fixed = TRUE)[[1L]]
  generics <- substring(name, 1L, dots - 1L)[dots > 1L]
  make.names(name) != name || any(vapply(generics, exists, NA, globalenv(), mode = "function"))
}

# The expressions of a loaded file, or none if it is not R code.
parsed <- function(loaded) {
  is_code <- loaded$asked == setup$path || grepl("\\.[rR]$", loaded$asked)
  if (is_code) as.list(parse(text = readLines(loaded$path, warn = FALSE), keep.source = FALSE))
}

top_level_code <- function() do.call(c, lapply(loaded_files, parsed))

is_assignment <- function(x) is.call(x) && is.name(x[[1L]]) && as.character(x[[1L]]) %in% c("<-", "=")

defines_a_function <- function(x) is_assignment(x) && is.call(x[[3L]]) && identical(x[[3L]][[1L]], quote(`function`))

makes_a_setting <- function(x) {
  setters <- "^(options|attach|assign|RNGkind|Sys\\.set.*|set[A-Z].*|registerS3method|\\.S3method)$"
  !defines_a_function(x) && any(grepl(setters, all.names(x)))
}

# Such as library(), options() and setMethod(). An assignment counts by its value, and only if that is used.
top_level_statements <- function() Filter(function(x) !is_assignment(x) || makes_a_setting(x), top_level_code())

# The globals with which a script times itself. They differ in each process, and are often named like locals.
stopwatches <- function() {
  reads_the_clock <- function(x) {
    is_assignment(x) && !defines_a_function(x) && any(c("Sys.time", "proc.time", "system.time") %in% all.names(x))
  }
  vapply(Filter(reads_the_clock, top_level_code()), function(x) deparse(x[[2L]])[1L], "")
}

files_named_in <- function(expressions) {
  strings <- matches("\"([^\"]{1,200})\"", deparse(expressions, 500L))
  paths <- c(strings, file.path(setup$folder, strings))
  normalizePath(paths[utils::file_test("-f", paths)])
}

# Of R, these packages and all that they need. R's own packages have its version.
versions <- function(waiting) {
  found <- list(R = as.character(getRversion()))
  seen <- "R"
  while (length(waiting <- setdiff(waiting, seen))) {
    seen <- c(seen, package <- waiting[1L])
    description <- utils::packageDescription(package)
    if (identical(description$Priority, "base")) next
    # Installed from a folder or from git, a package changes under one version number.
    build <- if (is.null(description$Repository)) paste0(", built ", strsplit(description$Built, "; ")[[1L]][3L])
    found[[paste("R package", package)]] <- paste0(description$Version, build)
    waiting <- c(waiting, trimws(sub("(?s)\\(.*", "", unlist(strsplit(c("", description$Depends, description$Imports), ",")), perl = TRUE)))
    waiting <- waiting[nzchar(waiting)]
  }
  found
}
