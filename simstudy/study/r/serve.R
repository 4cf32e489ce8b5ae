# Loads one file of the user's, and then answers Python's requests until Python leaves.
# The global environment is the user's alone, and nothing in it can mask a function that is used here.
local(envir = new.env(parent = baseenv()), {
  setup <- readRDS(Sys.getenv("SIMSTUDY_R_SETUP"))
  Sys.unsetenv("SIMSTUDY_R_SETUP")
  for (part in setup$parts) sys.source(part, environment())

  # The calls from the user's function down to the error, with their lines where R knows them.
  call_stack <- function() {
    calls <- sys.calls()
    texts <- vapply(calls, function(call) deparse(call, nlines = 1L), "")
    lines <- vapply(calls, function(call) {
      where <- attr(call, "srcref")
      if (is.null(where)) "" else sprintf(" at %s:%d", basename(attr(where, "srcfile")$filename), where[1L])
    }, "")
    first <- max(which(startsWith(texts, "do.call(request$name") | startsWith(texts, "source(setup")), 0L)
    is_shown <- seq_along(calls) > first & !grepl("^(call_stack|h|\\(function|\\.handleSimpleError|eval|withVisible) ?\\(", texts)
    utils::tail(paste0(texts, lines)[is_shown], 20L)
  }

  cpu_seconds <- function() sum(unclass(proc.time())[-3L], na.rm = TRUE)

  # Evaluates `work`, and packs its value with all else that Python must know of it.
  reply_to <- function(work) {
    error <- stack <- warned <- NULL
    began <- c(unclass(Sys.time()), cpu_seconds())
    value <- tryCatch(
      withCallingHandlers(
        for_python(work),
        error = function(condition) stack <<- call_stack(),
        warning = function(condition) {
          if (getOption("warn") < 2L) { # at 2, R makes it an error
            if (getOption("warn") >= 0L && length(warned) < 10L) warned <<- c(warned, conditionMessage(condition))
            tryInvokeRestart("muffleWarning")
          }
        }
      ),
      error = function(condition) {
        error <<- enc2utf8(c(paste(conditionMessage(condition), collapse = " "), stack))
        NULL
      }
    )
    seconds <- c(unclass(Sys.time()), cpu_seconds()) - began
    list(value, error, if (length(warned)) bare(warned), take_opened_files(), seconds)
  }

  # No call's options reach the next. Those that are new, as a package's are, stay.
  usual_options <- NULL
  restore_options <- function() {
    if (identical(.Options, usual_options)) return()
    options(as.list(usual_options))
    usual_options <<- as.pairlist(as.list(.Options))
  }

  # By symbols, so that messages and models hold the arguments' names and not their values.
  call_function <- function(request) {
    restore_options()
    symbols <- lapply(names(request$arguments), as.name)
    names(symbols) <- request$tags
    if (has_default_generators) {
      assign(".Random.seed", request$seed, globalenv())
    } else { # such as L'Ecuyer's, which mclapply needs
      suppressWarnings(set.seed(request$seed[3L], generators[1L], generators[2L], generators[3L]))
    }
    do.call(request$name, symbols, envir = list2env(request$arguments, parent = globalenv()))
  }

  watch_files(setup$folder, structure(setup$copies, names = setup$copied))
  set.seed(1L) # what the file draws as it loads is then the same in every process
  assign("ofile", setup$path, sys.frame(1L)) # where scripts look for their own path
  loading <- reply_to({
    source(setup$path, keep.source = TRUE)
    list(files = finish_loading())
  })
  attached <- .packages()
  generators <- RNGkind()
  has_default_generators <- identical(generators, c("Mersenne-Twister", "Inversion", "Rejection"))

  # Only now, as many scripts begin by closing all connections. A month is the longest wait that POSIX promises.
  python <- socketConnection("127.0.0.1", setup$port, blocking = TRUE, open = "a+b", timeout = 2678400, options = "no-delay")
  send <- function(reply) writeBin(serialize(reply, NULL, xdr = FALSE, version = 2L), python)
  writeBin(setup$token, python)
  send(loading)
  while (length(readBin(python, "raw"))) {
    objects <- unserialize(python)
    request <- unserialize(python, refhook = function(number) unserialize(objects[[as.integer(number)]]))
    send(reply_to(if (is.null(request$seed)) describe(request$name, attached) else call_function(request)))
  }
})
