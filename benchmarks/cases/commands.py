"""Commands from start to exit."""

import csv
import json
import sys
import time

from benchmarks.meter import tree_cpu
from benchmarks.rig import timed
from benchmarks.tables import Shape
from tests.support.network import TWINLESS


def _line(name, result):
    return name, f"{result.seconds:.1f} s", f"{result.cpu:.1f} s"


def _median(measure):
    return sorted((measure() for _ in range(5)), key=lambda result: result.cpu)[2]


def start_up(rig, rows):
    yield _line("`local` on 1,000 rows", _median(lambda: rig.local(Shape(1000))))
    with rig.network(Shape(1000)) as network:
        yield _line(
            "`run` on 1,000 rows", _median(lambda: rig.measure(network, 1000, "run", "job"))
        )


def approval(rig, rows):
    """The life of one removal of `rows` rows, from a table that is a quarter larger."""
    shape = Shape(rows * 5 // 4, duplicates=0.8)
    with rig.network(shape, job={"approve": True}) as network:

        def command(*words, **options):
            return rig.measure(network, shape.rows, *words, **options)

        plan = command("run", "job", "--json", status=3)
        yield _line(f"`run` on {shape.rows:,} rows, which plans {rows:,} removals", plan)
        planned = json.loads(plan.output)["run"]
        network["shop"].command("approve", planned)
        yield _line("`approve` of that plan", command("approve", planned))
        removal = command("run", "job", "--json")
        assert json.loads(removal.output)["removed"] == rows
        yield _line("`run`, which removes those rows", removal)
        yield _line("`run` again, against the record of them", command("run", "job"))

        with (network["bank"].output("job") / "removed.csv").open() as removed:
            row_id = next(csv.DictReader(removed))["id"]
        yield _line("`explain` of one of them", command("explain", row_id))
        run = json.loads(removal.output)["run"]
        network["shop"].command("undo", run, status=3)
        undo = command("undo", run, "--json")
        assert json.loads(undo.output)["restored"] == rows
        yield _line("`undo` of all of them", undo)


def idle_daemon(rig, rows):
    with rig.network(Shape(rows)) as network:
        bank = network["bank"]
        (bank.folder / "ids.txt").write_text("".join(f"C{10**9 + n}\n" for n in range(100)))
        for job, align in (("job", "private"), ("open", "open")):
            result = rig.measure(network, rows, "run", job, "--ids", "ids.txt")
            yield _line(f"`run --ids` with 100 IDs of {rows:,}, {align} alignment", result)
        for command in ("check", "status"):
            result = timed([*TWINLESS, command], cwd=bank.folder)
            yield _line(f"`{command}` with two jobs of {rows:,} rows", result)

        time.sleep(3)
        before = tree_cpu(bank.process.pid)
        time.sleep(10)
        yield (
            "an idle daemon and its workers",
            "10 s",
            f"{tree_cpu(bank.process.pid) - before:.2f} s",
        )


def python_api(rig, rows):
    program = (
        "import sys, polars; from twinless.daemon.api import local\n"
        "frames = dict(zip('ab', map(polars.read_csv, sys.argv[1:])))\n"
        "print(local(frames, id='id', match='ordered').summary.removed)"
    )
    for count in (1000, rows):
        tables = rig.tables(Shape(count))
        result = timed([sys.executable, "-c", program, *tables.paths.values()])
        assert int(result.output) == tables.removed
        yield _line(f"Python's `local` on frames of {count:,} rows", result)
