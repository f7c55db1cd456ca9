"""Writes for people. Whatever passes through here stays text: no markup, no escape sequence."""

import json
import textwrap
import unicodedata
from collections.abc import Sequence
from datetime import datetime

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

out = Console(soft_wrap=True)
err = Console(soft_wrap=True, stderr=True)

#: Text, or text and its style.
Cell = str | tuple[str, str]
GAP = "  "


def printable(text: str) -> str:
    """Spell out control characters, such as those that move the cursor or reverse the text."""
    return "".join(char if _is_visible(char) else ascii(char)[1:-1] for char in text)


def _is_visible(char: str) -> bool:
    return char.isprintable() or unicodedata.category(char) == "Zs"  # wide and no-break spaces


def styled(cell: Cell) -> Text:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return Text.assemble((printable(text), style))


def say(text: str = "", style: str = "", *, label: Cell = "", to: Console = out) -> None:
    """Print a paragraph that hangs from `label`. It wraps only on a terminal."""
    head = styled(label)
    lines = [printable(line) for line in text.split("\n")]
    if to.is_terminal:
        wrapper = textwrap.TextWrapper(
            max(to.width - len(head), 20), break_long_words=False, break_on_hyphens=False
        )
        lines = [part for line in lines for part in wrapper.wrap(line) or [""]]
    for line in lines:
        to.print(head + styled((line, style)))
        head = Text(" " * len(head))


def tell(text: str) -> None:
    """Say something that is not the result."""
    say(text, to=err)


def complain(text: str) -> None:
    say(text, label=("error: ", "bold red"), to=err)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def facts(pairs: Sequence[tuple[str, str | None]]) -> None:
    """Those without a value are left out."""
    shown = [(name, value) for name, value in pairs if value]
    width = max(len(name) for name, _ in shown)
    for name, value in shown:
        say(value, label=(f"{GAP}{name:{width}}{GAP}", "dim"))


def layout(header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str = "") -> list[Text]:
    """The lines of a table. `align` has a ">" at the place of each column of numbers."""
    titles: list[Sequence[Cell]] = [[(name, "dim") for name in header]] if header else []
    cells = [[styled(cell) for cell in row] for row in [*titles, *rows]]
    for place, column in enumerate(zip(*cells, strict=True)):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("right" if align[place : place + 1] == ">" else "left", width)
    return [Text(GAP).join(row) for row in cells]


def table(
    header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str = "", indent: str = GAP
) -> None:
    for line in layout(header, rows, align):
        line = Text(indent) + line
        line.rstrip()
        out.print(line)


def shorten(text: str, width: int) -> str:
    short = Text(printable(text[: width + 1]))
    short.truncate(width, overflow="ellipsis")
    return short.plain


def widest(texts: Sequence[str]) -> int:
    return max(cell_len(text) for text in texts)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def size(octets: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if octets < 999.95 or unit == "GB":
            break
        octets /= 1000
    return f"{octets:,.{0 if unit == 'B' else 1}f} {unit}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min {seconds:02} s"


def moment(when: datetime) -> str:
    return when.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
