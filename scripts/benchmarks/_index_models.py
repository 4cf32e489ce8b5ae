"""What the suites of the two index models share: timing over many samples, and R on the same samples."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import cpu_seconds, run_r
from tests.plain.index_designs import Sample


def draw(design: Callable[..., Sample], count: int, **settings: Any) -> list[Sample]:
    rng = np.random.default_rng(2014)
    return [design(rng, **settings) for _ in range(count)]


def timed(fit: Callable[..., Any], samples: Sequence[Sample]) -> tuple[float, list[Any]]:
    """Mean CPU seconds of ``fit(y, X)``, and the fits."""
    fits: list[Any] = []

    def fit_all() -> None:
        fits[:] = [fit(sample.y, sample.X) for sample in samples]

    return cpu_seconds(fit_all) / len(samples), fits


def timed_in_r(
    fit: str, report: str, samples: Sequence[Sample], *packages: str, repeats: int = 1
) -> tuple[float, list[np.ndarray]] | None:
    """Mean CPU seconds of the R expression ``fit`` of y and X, and ``report`` of each ``fit``."""
    with tempfile.TemporaryDirectory() as folder:
        for number, sample in enumerate(samples):
            np.savetxt(Path(folder, f"{number:03}.txt"), np.column_stack([sample.y, sample.X]))
        code = f"""
            options(np.messages = FALSE)
            for (file in list.files(r"({folder})", full.names = TRUE)) {{
                data <- as.matrix(read.table(file)); y <- data[, 1]; X <- data[, -1]
                used <- system.time(for (i in 1:{repeats}) fit <- {fit})
                numbers <- c((used[[1]] + used[[2]]) / {repeats}, {report})
                cat(length(numbers), numbers, "\\n")
            }}
        """
        printed = run_r(code, *packages)
    if printed is None:
        return None
    records = []
    while printed:
        end = 1 + int(printed[0])
        records.append(np.array(printed[1:end]))
        printed = printed[end:]
    return float(np.mean([record[0] for record in records])), [record[1:] for record in records]
