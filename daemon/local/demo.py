"""A whole run on a small made-up sample, with a record of what the parties saw of each other."""

import csv
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from twinless.daemon.control.asking import OnReport, summary_of
from twinless.daemon.local.run import run_local
from twinless.daemon.report import Summary
from twinless.daemon.tables.spec import TableSpec
from twinless.daemon.workers.pool import Pool
from twinless.protocol.engine.script import Compute
from twinless.protocol.methods.oblivious.diffie_hellman import evaluate, unblind

Rows = list[dict[str, str]]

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
PEOPLE = 7


class Traffic(BaseModel):
    sender: str
    recipient: str
    frames: int
    bytes: int


class Blinded(BaseModel):
    """One row's way to its tag, in hexadecimal."""

    #: As the follower and then the leader read them, after decrypting each other's message.
    query: str
    answer: str
    tag: str


class Demo(BaseModel):
    held: dict[str, Rows]
    traffic: list[Traffic]
    #: Every common row, in the shuffled order in which they travelled.
    blinded: list[Blinded]
    #: The IDs in each party's `removed` file, and the kept twin of each.
    removed: dict[str, list[str]]
    twins: dict[str, str]
    summary: Summary

    def largest_group(self) -> tuple[list[str], list[Blinded]]:
        """Its IDs and its rows. A row travels without its ID, so only the size links the two."""
        ((twin, _),) = Counter(self.twins.values()).most_common(1)
        ((tag, _),) = Counter(row.tag for row in self.blinded).most_common(1)
        ids = [twin, *(row for row, kept in self.twins.items() if kept == twin)]
        return ids, [row for row in self.blinded if row.tag == tag]


class _WatchedPool(Pool):
    """Keeps each call and its result. The parties hand it the messages that they have decrypted."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}

    async def compute(self, run: str, work: Compute) -> Any:
        result = await super().compute(run, work)
        self._calls[work.function] = work.args, result
        return result

    def blinded(self, rows: int) -> list[Blinded]:
        """The sample is one batch, so each function was called once."""
        (*_, queries), _ = self._calls[evaluate]
        (*_, answers), tags = self._calls[unblind]
        pieces = (data.hex(" ", len(data) // rows).split() for data in (queries, answers, tags))
        return [
            Blinded(query=query, answer=answer, tag=tag)
            for query, answer, tag in zip(*pieces, strict=True)
        ]


def make_sample(seed: int = 4) -> dict[str, Rows]:
    """A few people, one entered twice and one three times, and a row that only its holder has."""
    draw = random.Random(seed)

    def person() -> dict[str, dict[str, str]]:
        return {
            party: {name: draw.choice(values) for name, values in columns.items()}
            for party, columns in COLUMNS.items()
        }

    people = [person() for _ in range(PEOPLE)]
    people += [people[0], people[1], people[1]]
    draw.shuffle(people)
    held = {}
    for extra, party in enumerate(COLUMNS, start=len(people) + 1):
        numbered = [*enumerate(people, start=1), (extra, person())]
        held[party] = [{"id": f"cust-{number:02}", **row[party]} for number, row in numbered]
    return held


async def run_demo(on_report: OnReport | None = None) -> Demo:
    held, pool = make_sample(), _WatchedPool()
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
            pool=pool,
        )
        removed = {party: [r["id"] for r in _load(out / party / "removed.csv")] for party in held}
        twins = {row["id"]: row["kept_id"] for row in _load(out / "groups.csv")}
    summary = summary_of(report).model_copy(update={"output": None})
    return Demo(
        held=held,
        traffic=[
            Traffic(sender=sender, recipient=recipient, frames=len(wire), bytes=sum(map(len, wire)))
            for (sender, recipient), wire in wires.items()
        ],
        blinded=pool.blinded(summary.common),
        removed=removed,
        twins=twins,
        summary=summary,
    )


def _save(rows: Rows, path: Path) -> TableSpec:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return TableSpec(source=str(path), id="id")


def _load(path: Path) -> Iterable[dict[str, str]]:
    return csv.DictReader(path.read_text().splitlines())
