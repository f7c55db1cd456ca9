"""What the table's shape, its source, its cleaning and the optional outputs add."""

import random
import string
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from benchmarks.sources import in_postgresql, read_and_write
from benchmarks.tables import Shape
from twinless.daemon.outputs.html import write_report
from twinless.daemon.outputs.review import Review
from twinless.daemon.settings.loading import load_config
from twinless.daemon.tables.cleaning import clean
from twinless.daemon.tables.opening import open_source
from twinless.daemon.tables.spec import Cleaning


def wide(rig, rows):
    for columns, match in ((50, "ordered"), (100, "ordered"), (50, "unordered")):
        result = rig.daemons(Shape(rows // 2, columns=columns), match=match)
        yield f"{columns} columns at each party, {match}", f"{result.cost:.2f} X a row"


def extremes(rig, rows):
    for name, share in (("all rows in one group", 1), ("no duplicates", 0)):
        yield name, f"{rig.daemons(Shape(rows, duplicates=share)).cost:.2f} X a row"


def sources(rig, rows):
    for kind, suffix in (("CSV", "csv"), ("Parquet", "parquet"), ("PostgreSQL", "csv")):
        tables = rig.tables(Shape(rows // 2, columns=20, suffix=suffix))
        files = {party: {"source": str(path)} for party, path in tables.paths.items()}
        with in_postgresql(tables) if kind == "PostgreSQL" else nullcontext(files) as places:
            cpu = sum(read_and_write(place, rig.new_folder()) for place in places.values())
        cost = cpu / tables.shape.rows / rig.x
        yield f"reading and writing 20 columns at each party, {kind}", f"{cost:.2f} X a row"


def outputs(rig, rows):
    """Measured alone, since both are smaller than the noise of a whole run."""
    with rig.network(Shape(rows)) as network:
        bank, folder = network["bank"], rig.new_folder()
        bank.run("job")
        report, job = bank.latest(), load_config(bank.write_config(), needs=[]).jobs["job"]
    folder.mkdir()
    source = open_source(job, report.run, folder / "work")
    removed = np.arange(1, source.read().rows, 10)
    review = Review(report, report.summary, job, source, removed, removed - 1, removed < 0)
    kept = np.delete(np.arange(rows), removed)
    for name, write in (
        ("`aligned = true`", partial(source.write_aligned, kept, folder)),
        ("the report", partial(write_report, review, folder)),
    ):
        yield f"{name}, at each party", f"{_cpu_of(write):.2f} s for {rows:,} rows"


def _cpu_of(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def cleaning(rig, rows):
    generator, count = random.Random(rig.seed), rows // 10
    pick = generator.randrange

    def word():
        return "".join(generator.choices(string.ascii_lowercase, k=7)).title()

    def cells(make):
        return pl.Series([make() for _ in range(count)])

    names = {
        "ASCII names": cells(lambda: f"{word()} {word()}"),
        "names with accents": cells(lambda: f"{word()}é {word()}ñ"),
    }
    untidy = {"names with extra spaces": cells(lambda: f"{word()}\xa0 {word()} ")}
    phones = {"UK numbers": cells(lambda: f"020 7{pick(100, 999)} {pick(1000, 9999)}")}
    abroad = {"French numbers": cells(lambda: f"+33 1 4{pick(100, 999)} {pick(1000, 9999)}")}
    amounts = {"amounts": cells(lambda: f"{pick(10**6) / 100:.2f}")}
    days = cells(lambda: f"{pick(1930, 2010)}-{pick(1, 13):02}-{pick(1, 29):02}")
    british = days.str.to_date().dt.strftime("%d/%m/%Y")
    for name, setting, columns in (
        ("the default", "text", names | untidy),
        ("`case`", "case", names),
        ("`accents`", "accents", names),
        ("`words`", "words", names),
        ("`digits`", "digits", phones),
        ('`{ phone = "GB" }`', {"phone": "GB"}, phones | abroad),
        ("`number`", "number", amounts),
        ("`date`", "date", {"ISO dates": days}),
        ('`{ date = "%d/%m/%Y" }`', {"date": "%d/%m/%Y"}, {"such dates": british}),
    ):
        steps = TypeAdapter(Cleaning).validate_python(setting)
        costs = (f"{_cell_cost(it, steps) * 1e6:.2f} µs on {kind}" for kind, it in columns.items())
        yield name, "; ".join(costs)


def _cell_cost(column, steps):
    clean(column.head(10), steps)  # which loads what the cleaning needs
    return _cpu_of(partial(clean, column, steps)) / len(column)
