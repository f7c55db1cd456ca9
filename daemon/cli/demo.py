"""The command that shows the whole job on a sample."""

from typing import TYPE_CHECKING

from rich.text import Text

from twinless.daemon.cli import terminal
from twinless.daemon.cli.options import Json, finish
from twinless.daemon.cli.terminal import GAP, Cell, heading, say, size, table

if TYPE_CHECKING:
    from twinless.daemon.local.demo import Demo


def demo(as_json: Json = False) -> None:
    """See the whole job on a small made-up sample.

    It needs no broker and no configuration, and leaves no files behind.
    """
    from twinless.daemon.cli.progress import show_progress
    from twinless.daemon.local.demo import run_demo

    with show_progress(lines=False) as show:
        result = finish(run_demo(show))
    if as_json:
        terminal.print_json(result.model_dump(mode="json"))
        return
    say(
        "A bank and a shop hold different columns about the same customers. Some customers were "
        "entered twice, but neither party can tell which from its own columns, and neither will "
        "show them to the other."
    )
    _show_held(result)
    _show_traffic(result)
    _show_removed(result)
    say()
    say("Next, try your own files:")
    say("twinless local A.csv B.csv --id COLUMN --match ordered --out out", "cyan", label=GAP)


def _show_held(result: "Demo") -> None:
    heading("1. What each party held")
    blocks, alone = [], []
    for party, rows in result.held.items():
        lines = terminal.layout(list(rows[0]), [list(row.values()) for row in rows])
        title = terminal.styled((party, "cyan"))
        title.align("left", lines[0].cell_len)
        blocks.append([title, *lines])
        distinct = {tuple(row.values())[1:] for row in rows}
        alone.append(f"{len(rows) - len(distinct)} rows look like duplicates to the {party}")
    for parts in zip(*blocks, strict=True):
        terminal.out.print(Text(GAP) + Text(GAP * 3).join(parts))
    say()
    say(f"Alone, {', and '.join(alone)}.", label=GAP)


def _show_traffic(result: "Demo") -> None:
    heading("2. What travelled")
    rows = [
        [f"{way.sender} to {way.recipient}", f"{way.frames}", size(way.bytes), f"{way.excerpt}..."]
        for way in result.traffic
    ]
    table(["", "frames", "size", "a piece of one"], rows, "<>>")
    say()
    say(
        f"Of the {result.values} different values and IDs above, {result.values_in_traffic} "
        "appear in those bytes. Every frame is sealed, and inside the seal the rows are blinded, "
        "each with a fresh random number.",
        label=GAP,
    )


def _show_removed(result: "Demo") -> None:
    heading("3. What was removed")
    rows: list[list[Cell]] = [
        [
            (row, "red"),
            (twin, "green"),
            " and ".join(party for party, ids in result.removed.items() if row in ids),
        ]
        for row, twin in result.twins.items()
    ]
    table(["removed", "twin of", "at"], rows)
    summary = result.summary
    say()
    say(
        f"Over all columns, {summary.removed} of the {summary.common} common rows were "
        "duplicates. Both parties learned each other's row count, the common IDs and the IDs to "
        f"remove. The {summary.leader}, which led, also learned each one's twin.",
        label=GAP,
    )
