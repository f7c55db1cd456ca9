"""A whole run on a small made-up sample, with a record of all that travelled."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from twinless.daemon.control.asking import OnReport, summary_of
from twinless.daemon.local.run import run_local
from twinless.daemon.report import Summary
from twinless.daemon.tables.spec import TableSpec

Rows = list[dict[str, str]]

#: Every value is long enough never to turn up in the traffic by chance.
COLUMNS = {
    "bank": {
        "born": ("1961-04-12", "1984-09-30", "1999-01-23"),
        "account": ("savings", "current", "mortgage"),
    },
    "shop": {
        "town": ("Hamburg", "Toulouse", "Valencia"),
        "buys": ("cycling", "gardening", "cookware"),
    },
}
PEOPLE, REPEATS = 7, 3


class Traffic(BaseModel):
    sender: str
    recipient: str
    frames: int
    bytes: int
    #: From the middle of the largest frame, in hexadecimal.
    excerpt: str


class Demo(BaseModel):
    held: dict[str, Rows]
    traffic: list[Traffic]
    #: How many different cell values and IDs the parties held, and how many of them travelled.
    values: int
    values_in_traffic: int
    #: The IDs in each party's `removed` file, and the kept twin of each.
    removed: dict[str, list[str]]
    twins: dict[str, str]
    summary: Summary


def make_sample(seed: int = 4) -> dict[str, Rows]:
    """A few people, some of them entered twice, and one row that only its holder knows."""
    draw = random.Random(seed)

    def person() -> dict[str, dict[str, str]]:
        return {
            party: {name: draw.choice(values) for name, values in columns.items()}
            for party, columns in COLUMNS.items()
        }

    people = [person() for _ in range(PEOPLE)]
    people += draw.sample(people, REPEATS)
    draw.shuffle(people)
    held = {}
    for extra, party in enumerate(COLUMNS, start=len(people) + 1):
        numbered = [*enumerate(people, start=1), (extra, person())]
        held[party] = [{"id": f"cust-{number:02}", **row[party]} for number, row in numbered]
    return held


async def run_demo(on_report: OnReport | None = None) -> Demo:
    held = make_sample()
    wires: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)
    with TemporaryDirectory(prefix="twinless-demo-") as name:
        folder = Path(name)
        out = folder / "out"
        report = await run_local(
            {party: _save(rows, folder / f"{party}.csv") for party, rows in held.items()},
            out,
            match="ordered",
            on_report=on_report,
            tap=lambda sender, recipient, frame: wires[sender, recipient].append(frame),
        )
        removed = {party: [r["id"] for r in _load(out / party / "removed.csv")] for party in held}
        twins = {row["id"]: row["kept_id"] for row in _load(out / "groups.csv")}
    values = {value.encode() for rows in held.values() for row in rows for value in row.values()}
    frames = [frame for wire in wires.values() for frame in wire]
    return Demo(
        held=held,
        traffic=[_traffic(*ends, wire) for ends, wire in wires.items()],
        values=len(values),
        values_in_traffic=sum(any(value in frame for frame in frames) for value in values),
        removed=removed,
        twins=twins,
        summary=summary_of(report).model_copy(update={"output": None}),
    )


def _traffic(sender: str, recipient: str, frames: list[bytes]) -> Traffic:
    largest = max(frames, key=len)
    return Traffic(
        sender=sender,
        recipient=recipient,
        frames=len(frames),
        bytes=sum(map(len, frames)),
        excerpt=largest[len(largest) // 2 :][:16].hex(),
    )


def _save(rows: Rows, path: Path) -> TableSpec:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return TableSpec(source=str(path), id="id")


def _load(path: Path) -> Iterable[dict[str, str]]:
    return csv.DictReader(path.read_text().splitlines())
