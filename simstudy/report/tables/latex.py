"""A table in LaTeX, with booktabs."""

from functools import partial

from simstudy.report.escaping import latex_text
from simstudy.report.tables.contents import Column, Contents
from simstudy.report.tables.entries import NUMBER, Entry

_ROWS_ON_A_PAGE = 40
# Characters across a float, which may shrink, and across a longtable, which cannot.
_ACROSS_FLOAT, _ACROSS_LONGTABLE = 130, 95
_SIGNS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\S", "¶": r"\P", "≠": r"\neq"}


def as_latex(table: Contents) -> str:
    """Columns that would make a page illegible go on in another table."""
    is_long = table.row_count > _ROWS_ON_A_PAGE
    write, across = (_longtable, _ACROSS_LONGTABLE) if is_long else (_float, _ACROSS_FLOAT)
    notes = rf"\noindent\parbox{{\linewidth}}{{\footnotesize {latex_text(table.footer)}}}"
    lines = []
    for number, part in enumerate(table.split(across)):
        title = f"{table.title} (continued)".strip() if number else table.title
        lines.append("\n".join(write(part, rf"\caption{{{latex_text(title)}}}" if title else "", notes)))
    return "\n\n".join(lines) + "\n"


def _float(table: Contents, caption: str, notes: str) -> list[str]:
    """It shrinks to the line's width if it must."""
    lines = [r"% \usepackage{booktabs,graphicx}", r"\begin{table}", r"\centering"]
    if caption:
        lines += [caption, r"\smallskip"]
    return [
        *lines,
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_alignment(table)}}}",
        *_header(table),
        *_body(table, blank_repeats=True),
        r"\end{tabular}}\par\smallskip",
        notes,
        r"\end{table}",
    ]


def _longtable(table: Contents, caption: str, notes: str) -> list[str]:
    """Every row has all its keys, as a page may begin at any row."""
    lines = [r"% \usepackage{booktabs,longtable}", r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
    lines.append(rf"\begin{{longtable}}{{{_alignment(table)}}}")
    if caption:
        lines.append(caption + r" \\")
    lines += [*_header(table), r"\endfirsthead", *_header(table), r"\endhead"]
    return [*lines, *_body(table, blank_repeats=False), r"\end{longtable}}", notes]


def _alignment(table: Contents) -> str:
    return "l" * len(table.keys) + "r" * len(table.values)


def _header(table: Contents) -> list[str]:
    lines, start = [r"\toprule"], 1
    if groups := table.groups():
        lines.append(_row([rf"\multicolumn{{{span}}}{{c}}{{{latex_text(text)}}}" for text, span in groups]))
    for text, span in groups:
        if text:
            lines.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
        start += span
    return [*lines, _row([_heading(table, column) for column in table.columns]), r"\midrule"]


def _heading(table: Contents, column: Column) -> str:
    lines = [latex_text(line) for line in table.heading_lines(column)]
    if len(lines) == 1:
        return lines[0]
    stacked = r"\\".join(lines)
    return rf"\shortstack[{'l' if column.is_key else 'r'}]{{{stacked}}}"


def _body(table: Contents, blank_repeats: bool) -> list[str]:
    return [*map(_row, table.rows(partial(_entry, errors=table.errors), blank_repeats)), r"\bottomrule"]


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(entry: Entry, errors: str) -> str:
    text = f"${_formula(entry, errors)}$" if NUMBER.fullmatch(entry.value) else latex_text(entry.value)
    if entry.is_bold:
        text = rf"{{\bfseries\boldmath {text}}}"
    if entry.marks:  # without width, so that the digits of a column still line up
        text += rf"\rlap{{$^{{{' '.join(_SIGNS.get(sign, sign) for sign in entry.marks)}}}$}}"
    return text


def _formula(entry: Entry, errors: str) -> str:
    value, _, exponent = (entry.value + entry.power).partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    if not entry.error:
        return value + power
    if errors == "parentheses":
        return rf"{value}\ ({entry.error}){power}"
    return rf"({value} \pm {entry.error}){power}" if power else rf"{value} \pm {entry.error}"
