"""The table that users hold, with its forms as text, Markdown, LaTeX, CSV and HTML."""

import csv
import html
import io

from simstudy.report.escaping import markdown_text, spreadsheet_text
from simstudy.report.tables.contents import Contents
from simstudy.report.tables.entries import DIFFERS, NUMBER, Entry
from simstudy.report.tables.latex import as_latex
from simstudy.report.tables.terminal import as_text

# Rows and columns that each medium shows.
TERMINAL, PAGE = (40, 12), (200, 60)


class Table(Contents):
    """What ``results.table()`` returns. Printing it, or a notebook, shows up to 40 rows and 12 columns.

    ``to_latex``, ``to_markdown``, ``to_csv`` and ``to_html`` return the whole table as text.

    Examples
    --------
    >>> import pandas as pd, simstudy as ss
    >>> results = ss.from_frame(pd.DataFrame({"rep": [1, 2, 3], "estimate": [0.1, 0.2, 0.6]}), truth=0)
    >>> print(results.table("bias").to_csv())
    variant,bias,bias MCSE
    estimate,0.30,0.15
    <BLANKLINE>
    """

    def __repr__(self) -> str:
        return as_text(self.head(*TERMINAL))

    def _repr_html_(self) -> str:
        return self.head(*TERMINAL).to_html()

    def to_latex(self) -> str:
        """The table in LaTeX.

        Returns
        -------
        str
            A ``table`` float, which needs booktabs and graphicx, or beyond 40 rows a ``longtable``. A wide
            table is split into several, but never between a measure and its published value or theory.

        Examples
        --------
        >>> import pandas as pd, simstudy as ss
        >>> results = ss.from_frame(pd.DataFrame({"rep": [1, 2, 3], "estimate": [0.1, 0.2, 0.6]}), truth=0)
        >>> "toprule" in results.table("bias").to_latex()
        True
        """
        return as_latex(self)

    def to_markdown(self) -> str:
        """The table in Markdown.

        Returns
        -------
        str
            The title, a pipe table with one header row, and the notes.

        Examples
        --------
        >>> import pandas as pd, simstudy as ss
        >>> results = ss.from_frame(pd.DataFrame({"rep": [1, 2, 3], "estimate": [0.1, 0.2, 0.6]}), truth=0)
        >>> results.table("bias").to_markdown().splitlines()[0]
        '| variant | bias |'
        """

        def write(entry: Entry) -> str:
            text = markdown_text(entry.text(self.errors))
            return (f"**{text}**" if entry.is_bold else text) + markdown_text(entry.marks)

        rule = [":--" if column.is_key else "--:" for column in self.columns]
        rows = [map(markdown_text, self.flat_names()), rule, *self.rows(write)]
        parts = ["\n".join(f"| {' | '.join(row)} |" for row in rows), markdown_text(self.footer)]
        if self.title:
            parts.insert(0, f"**{markdown_text(self.title.strip())}**")
        return "\n\n".join(parts) + "\n"

    def to_csv(self) -> str:
        """The table as CSV.

        Returns
        -------
        str
            One header row. Errors and marks have columns of their own, where "best" stands for bold type.
            A last column says so if the table is partial or cut short.

        Examples
        --------
        >>> import pandas as pd, simstudy as ss
        >>> results = ss.from_frame(pd.DataFrame({"rep": [1, 2, 3], "estimate": [0.1, 0.2, 0.6]}), truth=0)
        >>> results.table("bias").to_csv().splitlines()
        ['variant,bias,bias MCSE', 'estimate,0.30,0.15']
        """
        columns = []
        for name, column in zip(self.flat_names(), self.columns, strict=True):
            entries = column.entries
            columns.append([name, *(entry.value + entry.power for entry in entries)])
            if any(entry.error for entry in entries):
                columns.append([f"{name} MCSE", *(entry.error + entry.power for entry in entries)])
            if any(entry.marks or entry.is_bold for entry in entries):
                marks = [("best" if entry.is_bold else "") + entry.marks for entry in entries]
                columns.append([f"{name} marks", *marks])
        if self.warnings:
            columns.append(["note", *[" ".join(self.warnings)] * self.row_count])
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(
            [text if NUMBER.fullmatch(text) else spreadsheet_text(text) for text in row]
            for row in zip(*columns, strict=True)
        )
        return file.getvalue()

    def to_html(self) -> str:
        """The table in HTML.

        Returns
        -------
        str
            A ``div`` with the table and its notes.

        Examples
        --------
        >>> import pandas as pd, simstudy as ss
        >>> results = ss.from_frame(pd.DataFrame({"rep": [1, 2, 3], "estimate": [0.1, 0.2, 0.6]}), truth=0)
        >>> "<table>" in results.table("bias").to_html()
        True
        """

        def write(entry: Entry) -> str:
            text = html.escape(entry.text(self.errors))
            text = (f"<b>{text}</b>" if entry.is_bold else text) + html.escape(entry.marks)
            return f"<mark>{text}</mark>" if DIFFERS in entry.marks else text

        header = self._html_row("th", [html.escape(column.name) for column in self.columns])
        if groups := self.groups():
            cells = (f'<th colspan="{n}" style="text-align:center">{html.escape(x)}</th>' for x, n in groups)
            header = f"<tr>{''.join(cells)}</tr>{header}"
        body = "\n".join(self._html_row("td", texts) for texts in self.rows(write))
        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        # The classes keep a notebook from reading a label's $ as mathematics.
        return (
            f'<div class="table tex2jax_ignore mathjax_ignore"><table>{caption}<thead>{header}</thead>\n'
            f"<tbody>{body}</tbody></table><p><small>{html.escape(self.footer)}</small></p></div>"
        )

    def _html_row(self, tag: str, texts: list[str]) -> str:
        cells = []
        for column, text in zip(self.columns, texts, strict=True):
            style = ' style="text-align:left"' if column.is_key else ""
            cells.append(f"<{tag}{style}>{text}</{tag}>")
        return f"<tr>{''.join(cells)}</tr>"
