"""Outputs are faithful, for every type that pyarrow writes and at the ends of its range."""

import math
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.support.sources import Read, refusal
from twinless.daemon.tables import store

TEXTS = [
    "a",
    "A",
    " a",
    "e\u0301",
    "é",
    "\0",
    "NULL",
    '"',
    '""',
    "a,b",
    "\r",
    "\n",
    "\\",
    "😀",
    "\ufeff",
]
BYTES = [b"\0", b"\0\0", b"\xff", b"a", b"61", bytes(16), bytes(15) + b"\1"]


def whole_numbers(rng, low, high):
    """Both ends, zero and numbers of every size, each with its neighbours."""
    chosen = [low, 0, high, *(rng.randint(low, high) >> shift for shift in range(0, 64, 6))]
    return sorted({min(max(n + step, low), high) for n in chosen for step in (-1, 0, 1)})


def of_bits(kind, rng, low=None, high=None, times=1):
    """Any pattern of bits, as a value of a type of fixed width."""
    half = 2 ** (kind.bit_width - 1)
    numbers = whole_numbers(rng, -half if low is None else low, high or half - 1)
    return pa.array(np.array([n * times for n in numbers], f"i{kind.byte_width}")).view(kind)


def floats(kind, rng):
    """Without a second NaN or zero, which equal the first."""
    values = {v for v in of_bits(kind, rng).to_numpy().tolist() if v and not math.isnan(v)}
    values = sorted(values | {0.0, math.inf, -math.inf, float(np.finfo(f"f{kind.byte_width}").max)})
    return pa.array(np.array([*values, math.nan], f"f{kind.byte_width}"))


def decimals(kind, rng):
    most = 10**kind.precision - 1
    numbers = {*whole_numbers(rng, -most, most), 10, 100}
    return pa.array([Decimal(f"{n}e-{kind.scale}") for n in sorted(numbers)], kind)


def plain_columns(rng):
    """Distinct values of each type that can be compared."""
    units = ("ms", "us", "ns")
    for kind in (
        *(getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *(pa.timestamp(unit, zone) for unit in units for zone in (None, "+05:30", "Europe/Oslo")),
        *map(pa.duration, units),
        pa.date32(),
    ):
        yield of_bits(kind, rng)
    for kind in (pa.timestamp("s"), pa.duration("s")):
        yield of_bits(kind, rng, -(2**53), 2**53)
    yield of_bits(pa.date64(), rng, -(2**31), 2**31 - 1, times=86_400_000)
    for power, kind in enumerate((pa.time32("s"), pa.time32("ms"), *map(pa.time64, units[1:]))):
        yield of_bits(kind, rng, 0, 86_400 * 1000**power)
    for kind in (pa.float16(), pa.float32(), pa.float64()):
        yield floats(kind, rng)
    for kind in (
        *(pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(38, 0), pa.decimal128(38, 38)),
        *(pa.decimal256(20, 5), pa.decimal256(76, 0), pa.decimal256(76, 40)),
    ):
        yield decimals(kind, rng)
    for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.json_()):
        yield pa.array(TEXTS, kind)
    for kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        yield pa.array(BYTES, kind)
    yield from (pa.array(BYTES[-2:], kind) for kind in (pa.binary(16), pa.uuid()))
    yield from (pa.array(values).dictionary_encode() for values in (TEXTS, BYTES))
    yield pa.array([True, False])
    yield pa.nulls(1)


def nested_columns(rng):
    moments = of_bits(pa.timestamp("ns", "+05:45"), rng)
    yield pa.ListArray.from_arrays([0, 0, 1, len(moments)], moments)
    for kind in (pa.list_, pa.large_list, pa.list_view):
        yield pa.array([[], [None], TEXTS], kind(pa.string()))
    yield pa.array([["a"], []], pa.list_(pa.string_view()))
    yield pa.array([[1, 2], [None, 2**63 - 1]], pa.list_(pa.int64(), 2))
    yield pa.array([[], [("k", None), ("l", b"\xff")]], pa.map_(pa.string(), pa.binary()))
    yield pa.array([{"a": None, "b": [{"c": "x"}]}, {"a": Decimal(10**70), "b": None}])


def table_of(columns, rng, rows=60):
    """Every value of every column, with nulls and repeats; and which value each cell has."""
    table, choices = {"id": rng.sample(range(rows), rows)}, {}
    for number, values in enumerate(columns):
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
        picks = [n % len(values) for n in rng.sample(range(rows), rows)]
        name = f"{number} {values.type}"
        table[name] = pa.concat_arrays([values[n : n + 1] for n in picks])
        choices[name] = [n if values[n].is_valid else None for n in picks]
    return pa.table(table), choices


def assert_holds(path, source, rows):
    output = pq.read_table(path)
    assert output.schema == source.schema
    chosen = pa.concat_tables(source.slice(row, 1) for row in rows)
    for name in source.column_names:
        got, wanted = output[name], chosen[name]
        if pa.types.is_floating(got.type):  # NaN does not equal itself
            got, wanted = (
                it.combine_chunks().view(pa.binary(it.type.byte_width)) for it in (got, wanted)
            )
        if pa.types.is_dictionary(got.type):
            got, wanted = got.cast(got.type.value_type), wanted.cast(got.type.value_type)
        assert got.equals(wanted), name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_group_size": 25, "use_dictionary": False, "compression": "zstd"},
        {"store_schema": False, "data_page_version": "1.0", "store_decimal_as_integer": True},
    ],
    ids=["usual", "row groups", "without Arrow's schema"],
)
@pytest.mark.slow
def test_parquet(tmp_path, monkeypatch, options):
    monkeypatch.setattr(store, "CHUNK_CELLS", 1500)
    rng, path = random.Random(repr(options)), tmp_path / "t.parquet"
    plain = list(plain_columns(rng))
    table, choices = table_of([*plain, *nested_columns(rng)], rng)
    pq.write_table(table, path, **options)
    compared, nested = table.column_names[1 : len(plain) + 1], table.column_names[len(plain) + 1]
    assert f"column {nested!r} holds lists or records" in refusal(path)

    read = Read(path, columns=compared, clean=dict.fromkeys(compared, "none"))
    for name, texts in zip(compared, zip(*read.cells, strict=True), strict=True):
        pairs = set(zip(choices[name], texts, strict=True))
        assert len(pairs) == len(set(texts)) == len(set(choices[name])), name

    source, gone = pq.read_table(path), sorted(rng.sample(range(len(table)), 9))
    stay = [row for row in range(len(table)) if row not in gone]
    kept, removed = read.write(*gone)
    assert_holds(kept, source, stay)
    assert_holds(removed, source, gone)
    assert_holds(read.write_aligned(*stay), source, sorted(stay, key=read.ids.__getitem__))


@pytest.mark.parametrize("seed", range(3))
def test_csv(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    columns = [pa.array(TEXTS), floats(pa.float64(), rng), decimals(pa.decimal256(76, 40), rng)]
    table, choices = table_of([*columns, of_bits(pa.timestamp("ns"), rng, 0)], rng)
    pyarrow.csv.write_csv(table, path)
    read = Read(path, clean=dict.fromkeys(choices, "none"))
    for picks, texts in zip(choices.values(), zip(*read.cells, strict=True), strict=True):
        assert len(set(zip(picks, texts, strict=True))) == len(set(texts)) == len(set(picks))

    def rows_of(file):
        parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(choices, pa.string()))
        return pyarrow.csv.read_csv(file, None, parse, as_text).to_pylist()

    source, (kept, removed) = rows_of(path), map(rows_of, read.write(*range(0, len(table), 2)))
    assert (kept, removed) == (source[1::2], source[::2])
    aligned = rows_of(read.write_aligned(*range(len(table))))
    assert aligned == sorted(source, key=lambda row: str(row["id"]))
