"""Lines and tables for a terminal or a pipe. Whatever goes through here is shown as text."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from trtmon.daemon.display import UNKNOWN, heights, printable

_GAP = "  "
_NARROWEST = 8


class Row(NamedTuple):
    cells: Sequence[str]
    style: str = ""


class Terminal:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self.console = Console(markup=False, highlight=False, emoji=False)
        plain = self.console.options.ascii_only
        self._bars, self._cut = ("_.-=+*#@", "~") if plain else ("▁▂▃▄▅▆▇█", "…")

    def print(self, lines: Iterable[Text]) -> None:
        for line in lines:
            if self.console.is_terminal:
                self.console.print(line, soft_wrap=True)
            else:
                print(line.plain)
        sys.stdout.flush()

    def say(self, text: str, style: str = "", indent: int = 0) -> list[Text]:
        """Wrapped, so that nothing is lost."""
        lines = Text(printable(text), style).wrap(self.console, max(self.console.width - indent, 1))
        return [Text(" " * indent + line.plain.rstrip(), style) for line in lines]

    def line(self, text: str, style: str = "") -> Text:
        """Cut off at the screen's edge."""
        line = printable(text)
        if cell_len(line) > self.console.width:
            line = set_cell_size(line, self.console.width - 1) + self._cut
        return Text(line, style)

    def sparkline(self, history: Sequence[float | None], width: int) -> str:
        top = len(self._bars) - 1
        return "".join(
            UNKNOWN if h is None else self._bars[int(h * top + 0.01)] for h in heights(history, width)
        )

    def table(self, headings: Sequence[str], rows: Iterable[Row]) -> list[Text]:
        """A heading that starts with `>` is of figures, which go to the right and are never shortened.

        rich's own tables take seconds over the rows of a few hundred workers.
        """
        right = [heading.startswith(">") for heading in headings]
        shown = [Row([heading.lstrip(">") for heading in headings], "bold underline")]
        shown += [Row([printable(cell) for cell in cells], style) for cells, style in rows]
        widths = [max(map(cell_len, column)) for column in zip(*(row.cells for row in shown), strict=True)]
        names = [n for n, is_figure in enumerate(right) if not is_figure]
        for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - self.console.width):
            widest = max(names, key=widths.__getitem__)
            widths[widest] -= widths[widest] > _NARROWEST
        return [
            self.line(_GAP.join(map(self._fit, cells, widths, right)).rstrip(), style)
            for cells, style in shown
        ]

    def _fit(self, cell: str, width: int, right: bool) -> str:
        spare = width - cell_len(cell)
        if spare >= 0:
            return " " * spare + cell if right else cell + " " * spare
        # The middle goes, since the end holds a worker's number or a method's name.
        tail = set_cell_size(cell[::-1], width // 2)[::-1]
        return set_cell_size(cell, width - width // 2 - 1) + self._cut + tail
