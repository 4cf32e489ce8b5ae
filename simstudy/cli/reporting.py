"""The tables and figures of ``simstudy run`` and ``simstudy report``."""

from simstudy.api.results import Results
from simstudy.report.messages import verdict_table


def after_run(results: Results, draw: bool) -> None:
    print(
        results.best()[["mse", "mse_mcse", "coverage", "efficiency", "n_failed"]].to_dataframe().to_string()
    )
    if results.verdicts:
        print(f"\n{verdict_table(results.verdicts)}")
