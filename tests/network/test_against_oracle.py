"""Seeded tables through whole daemons, compared with plain Python."""

import random

import pytest
import pytest_asyncio

from tests.support import oracle
from tests.support.federation import eventually, federation
from tests.support.threads import Threads

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]

NAMES = [f"p{number}" for number in range(8)]
METHODS = {"oblivious": {}, "classic": {"method": "classic", "group": "ffdhe2048"}}
MODES = ["ordered", "unordered", "bags"]
# Among them: values whose concatenations collide, and words that readers take for a null.
VALUES = ["", "a", "b", "ab", "1:a", "1", "007", "7", "NA", "null", "ü", "x,y", 'q"', "雪"]
COLUMNS = ["first", "second", "third", "fourth"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def members(tmp_path_factory):
    async with federation(tmp_path_factory.mktemp("oracle"), NAMES, Threads()) as running:
        yield running


def mixed_rows(rng, parties, count):
    """Fresh rows, copies, and copies with two cells swapped or one cell changed."""
    rows = []
    for _ in range(count):
        fresh = [[rng.choice(VALUES) for _ in COLUMNS] for _ in range(parties)]
        row = [list(part) for part in rng.choice(rows)] if rows and rng.random() < 0.8 else fresh
        (p, c), (q, d) = ((rng.randrange(parties), rng.randrange(4)) for _ in range(2))
        match rng.randrange(6):
            case 0:
                row[p][c], row[q][d] = row[q][d], row[p][c]
            case 1:  # within the bag that spans the first and the last party
                row[0][0], row[-1][0] = row[-1][0], row[0][0]
            case 2:  # within the bag that the first party has to itself
                row[0][2], row[0][3] = row[0][3], row[0][2]
            case 3:  # a repeat within the row, which changes multiplicities only
                row[p][c] = row[q][d]
        rows.append(row)
    return rows


def as_tables(rng, names, rows, equal_ids=True):
    tables = {}
    for party, name in enumerate(names):
        entries = [
            (f"id{i}", dict(zip(COLUMNS, r[party], strict=True))) for i, r in enumerate(rows)
        ]
        if not equal_ids:
            entries = [entry for entry in entries if rng.random() < 0.95]
            entries += [(f"{name}-only-{i}", cells) for i, (_, cells) in enumerate(entries[:3])]
        rng.shuffle(entries)
        tables[name] = dict(entries)
    return tables


async def check(members, tables, mode, **settings):
    """Run the job and compare everything that it leaves behind. Returns the number removed."""
    leader, *_, last = tables
    match = "unordered" if mode == "unordered" else "ordered"
    bags = {}
    if mode == "bags":
        bags[leader] = {"spanning": ["first", "second"], "own": ["third", "fourth"]}
        bags[last] = {"spanning": ["first"]}
    own = {
        party: {
            "bags": {name: columns for name, columns in named.items() if name == "own"},
            "shared_bags": {
                "spanning": {"columns": named["spanning"], "with": [*bags.keys() - {party}]}
            },
        }
        for party, named in bags.items()
    }
    job = members.add_job(tables, own, dict.fromkeys(tables, COLUMNS), match=match, **settings)
    expected = oracle.removals(tables, match, bags)

    report = await members[leader].run(job)

    assert report.failure is None
    common = set.intersection(*map(set, tables.values()))
    for party, table in tables.items():
        member = members[party]
        summary = (await member.outcome(report.run)).summary
        assert (summary.rows, summary.common) == (len(table), len(common))
        assert (summary.removed, summary.distinct) == (len(expected), len(common) - len(expected))
        for name, gone in (("kept", False), ("removed", True)):
            written = oracle.read_table(member.output(report) / f"{name}.csv")
            assert list(written.items()) == [r for r in table.items() if (r[0] in expected) == gone]
        assert sorted(member.commanded(report)) == sorted(expected)
        await eventually(lambda member=member: not member.work_files())
        assert member.pairs(report) == expected
        assert summary.groups == len(set(expected.values()))
    return len(expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("parties", [2, 3, 4, 5])
async def test_mixed_tables(members, parties, method, mode):
    rng = random.Random(f"{parties} {method} {mode}")
    names = rng.sample(NAMES[:5], parties)  # so the leader is not always first in the alphabet
    tables = as_tables(rng, names, mixed_rows(rng, parties, 90), equal_ids=mode == "ordered")
    align = "open" if mode == "bags" and parties % 2 else "private"
    assert await check(members, tables, mode, align=align, **METHODS[method]) > 0


async def test_the_mixed_tables_tell_the_modes_apart():
    rng = random.Random(0)
    tables = as_tables(rng, ["p", "q"], mixed_rows(rng, 2, 90))
    bags = {"p": {"spanning": ["first", "second"]}, "q": {"spanning": ["first"]}}
    counts = [
        len(oracle.removals(tables, *how))
        for how in (["ordered"], ["ordered", bags], ["unordered"])
    ]
    assert 0 < counts[0] < counts[1] < counts[2]


SHAPES = {
    "no rows": ([], 0),
    "one row": ([[["a"] * 4] * 2], 0),
    "one giant group": ([[["a", "", "b", "b"]] * 2] * 200, 199),
    "no duplicates": ([[[str(i % 15)] * 4, [f"x{i // 15}"] * 4] for i in range(200)], 0),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
async def test_extreme_shapes(members, shape, method, mode):
    rows, removed = SHAPES[shape]
    tables = as_tables(random.Random(shape), NAMES[:2], rows)
    assert await check(members, tables, mode, **METHODS[method]) == removed


@pytest.mark.parametrize(
    ("method", "parties", "mode"),
    [("oblivious", 2, "ordered"), ("oblivious", 3, "bags"), ("classic", 2, "ordered")],
)
async def test_one_row_past_a_batch(members, monkeypatch, method, parties, mode):
    monkeypatch.setenv("TWINLESS_TEST_BATCH_ROWS", "256")
    rng = random.Random(257)
    tables = as_tables(rng, NAMES[:parties], mixed_rows(rng, parties, 257))
    assert await check(members, tables, mode, **METHODS[method]) > 30


async def test_one_row_past_a_full_lattice_batch(members):
    rng = random.Random(8193)
    tables = as_tables(rng, NAMES[:2], mixed_rows(rng, 2, 8193))
    assert await check(members, tables, "unordered") > 1000


async def test_eight_parties(members):
    rng = random.Random(8)
    tables = as_tables(rng, NAMES[::-1], mixed_rows(rng, 8, 120), equal_ids=False)
    assert await check(members, tables, "unordered") > 0
