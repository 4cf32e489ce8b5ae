"""The command that finds the level of a factor at which a measure meets a target."""

from argparse import Namespace
from pathlib import Path

from simstudy.config.loading import configure
from simstudy.report.escaping import spreadsheet_text
from simstudy.report.folder.ledger import Ledger
from simstudy.report.numbers import level_text
from simstudy.report.tables.entries import rounded
from simstudy.report.tables.terminal import aligned
from simstudy.study.notices import tell


def solve(options: Namespace) -> None:
    configured = configure(options.study, options.overrides)
    given = {key: getattr(options, key) for key in ("factor", "between", "measure", "target", "level")}
    found = configured.solve({key: value for key, value in given.items() if value is not None})

    frame = found.to_dataframe().reset_index().query("n_ok + n_failed > 0")
    keys = [
        str(name) for name in frame if name in found.coords and (name != "estimand" or name in found.dims)
    ]
    rows = [[*keys, found.attrs["factor"], "95% interval", "usable", "failed"]]
    for row in frame.to_dict("records"):
        value, lower, upper = (rounded(row[name], row["value_mcse"]) for name in ("value", "lower", "upper"))
        answer = (
            ["no answer", ""]
            if row["note"]
            else [str(value), f"{lower.value}{lower.power} to {upper.value}{upper.power}"]
        )
        rows.append(
            [*(level_text(row[key]) for key in keys), *answer, f"{row['n_ok']:,}", f"{row['n_failed']:,}"]
        )
    question = f"Where {found.attrs['measure']} is {found.attrs['target']:g}"
    if level := found.attrs.get("level"):
        question += f", with tests at {100 * (1 - level):.4g}% and intervals at {100 * level:.4g}%"
    print(f"{question}\n\n{aligned(rows)}")

    if out := configured.config.get("out"):
        folder = Path(out).expanduser() / "solve"
        text = (
            frame.assign(**{f"solved_{name}": value for name, value in found.attrs.items()})
            .map(spreadsheet_text)
            .rename(columns=spreadsheet_text)
            .to_csv(index=False, lineterminator="\n")
        )
        tell(f"Wrote {folder / Ledger(folder).write('solved.csv', text)}")
