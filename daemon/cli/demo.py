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
        "entered again, but neither party can tell which from its own columns, and neither will "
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
    heading("2. What each party saw of the other")
    ways = (
        f"{way.frames} frames ({size(way.bytes)}) from the {way.sender}" for way in result.traffic
    )
    ids, equal = result.largest_group()
    say(
        f"The broker would see only encrypted frames: {' and '.join(ways)}. A peer can decrypt "
        f"its frames, so this is what they held for {terminal.listed(ids)}, three rows that are "
        "equal in every column, and for one other row:",
        label=GAP,
    )
    say()
    other = next(row for row in result.blinded if row not in equal)
    rows: list[list[Cell]] = [
        [name, f"{row.query[:14]}...", f"{row.answer[:14]}...", (f"{row.tag[:14]}...", style)]
        for name, style, some in (("equal", "green", equal), ("other", "", [other]))
        for row in some
    ]
    table(["row", "the shop got", "the bank got back", "the bank's tag"], rows)
    say()
    say(
        "The bank blinds each row with a fresh random number, so to the shop even equal rows look "
        "unrelated. The shop mixes its own row in. The bank then takes its random number out, and "
        "is left with a tag. Tags are equal only where the rows are equal at both parties, and "
        "they do not show the values.",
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
        "duplicates. Both parties learned each other's row count, the common IDs, and the IDs to "
        "remove with their twins.",
        label=GAP,
    )
