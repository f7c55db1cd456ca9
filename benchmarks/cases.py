"""Each case yields lines of the table: what was run, the target, and the measurement."""

import statistics
import sys
import time
from contextlib import nullcontext

from benchmarks.meter import Sampler, tree_cpu
from benchmarks.rig import run_command
from benchmarks.sources import in_postgresql, read_and_write
from benchmarks.tables import Shape
from tests.support.cluster import dask_cluster
from tests.support.network import TWINLESS


def _cost(result):
    return f"{result.cost:.2f} X, {result.bytes / result.rows:,.0f} bytes a row"


def _lag(result):
    return f"under {result.lag_p99 * 1000:g} ms; longest {result.lag_max * 1000:.0f} ms"


def _seconds(command, **options):
    """The median of three runs."""
    times = []
    for _ in range(3):
        with Sampler() as sampler:
            run_command(command, **options)
        times.append(sampler.seconds)
    return statistics.median(times)


def two_parties(rig, rows, peers):
    for match, job in (("ordered", {}), ("unordered", {"match": "unordered"})):
        for way in (rig.local, rig.daemons):
            result = way(Shape(rows), **job)
            through = "`local`" if way is rig.local else "daemons"
            yield (
                f"2 parties, {rows:,} rows, {match}, {through}",
                "2.5 X, 480 bytes, 85% busy",
                f"{_cost(result)}, {result.busy:.0%} busy, {result.seconds:.0f} s",
            )
    yield "event-loop lag, 99th percentile", "50 ms", _lag(rig.daemons(Shape(rows)))


def spu(rig, rows, peers):
    if peers:
        ours = rig.daemons(Shape(rows))
        for count, options in ((10_000, ()), (10_000, ("--hide-order",)), (rows // 10, ())):
            theirs = peers.run(
                "spu_distinct.py", "cheetah", "-n", count, "--timeout", 900, *options
            )
            thrift = theirs.bytes / theirs.rows / (ours.bytes / ours.rows)
            yield (
                f"against SPU Cheetah, {count:,} rows, {'hiding' if options else 'showing'} ranks",
                "20 times less CPU, 35 times fewer bytes",
                f"{theirs.cost / ours.cost:.1f} and {thrift:.0f} times (SPU: {_cost(theirs)})",
            )


def classic(rig, rows, peers):
    ours, theirs = rig.daemons(Shape(rows)), rig.daemons(Shape(rows // 50), method="classic")
    yield (
        f"against `classic` ({theirs.rows:,} rows)",
        "25 times less CPU",
        f"{theirs.cost / ours.cost:.0f} times (`classic`: {_cost(theirs)})",
    )


def more_parties(rig, rows, peers):
    for parties, share, target in ((3, 2, "7 X"), (5, 4, "22 X")):
        result = rig.daemons(Shape(rows // share, parties))
        yield f"{parties} parties, {result.rows:,} rows", target, _cost(result)


def alignment(rig, rows, peers):
    result = rig.daemons(Shape(rows, common=0.9))
    cost = result.in_x(result.stage_cpu["aligning"])
    yield f"private alignment, {rows:,} IDs, 90% in common", "4.6 X", f"{cost:.2f} X an ID"
    if peers:
        theirs = peers.run("openmined_psi.py", "-n", 20_000).cost
        measured = f"{cost / theirs:.2f} of its CPU ({theirs:.1f} X an ID)"
        yield "the same against OpenMined PSI (20,000 IDs)", "half its CPU", measured


def large(rig, rows, peers):
    base, result = rig.daemons(Shape(rows)), rig.daemons(Shape(10 * rows))
    yield (
        f"{result.rows:,} rows",
        "CPU a row within 15%; 1.5 GB a party",
        f"{result.cost / base.cost - 1:+.0%} ({_cost(result)}); {result.memory / 1e9:.2f} GB; "
        f"{result.seconds:.0f} s",
    )
    yield f"event-loop lag at {result.rows:,} rows", "50 ms", _lag(result)


def wide(rig, rows, peers):
    base = rig.daemons(Shape(rows))
    for columns, job, target in (
        (50, {}, "1.3 times 2 columns"),
        (100, {}, ""),
        (50, {"match": "unordered"}, ""),
    ):
        result = rig.daemons(Shape(rows, columns=columns), **job)
        name = f"{columns} columns at each party, {job.get('match', 'ordered')}"
        yield name, target, f"{result.cost / base.cost:.2f} times ({result.cost:.2f} X)"


def extremes(rig, rows, peers):
    giant, none = (rig.daemons(Shape(rows, duplicates=share)).cost for share in (1, 0))
    measured = f"{giant:.2f} X and {none:.2f} X: {giant / none - 1:+.0%}"
    yield "one giant group; no duplicates", "within 10%", measured


def distant(rig, rows, peers):
    near, far = rig.daemons(Shape(rows)).seconds, rig.daemons(Shape(rows), round_trip=0.1).seconds
    measured = f"{far / near - 1:+.0%} ({far:.1f} s against {near:.1f} s)"
    yield "a link with 100 ms round trip", "time within 20%", measured


def cluster(rig, rows, peers):
    (folder := rig.new_folder()).mkdir()
    with dask_cluster(folder, 2) as (address, _):
        result = rig.daemons(Shape(rows), cluster=address)
    yield (
        "on a Dask cluster: the daemon's own cost a row",
        "0.1 X",
        f"{result.in_x(result.loop_cpu):.3f} X; {result.in_x(result.party_cpu):.3f} X with its "
        "table process",
    )


def small(rig, rows, peers):
    with rig.network(Shape(rows)) as network:
        bank = network["bank"]
        took = _seconds([*TWINLESS, "run", "small"], cwd=bank.folder)
        yield "1,000 rows, `twinless run` from start to exit", "2 s", f"{took:.2f} s"

        (bank.folder / "ids.txt").write_text("".join(f"C{10**9 + n}\n" for n in range(100)))
        for job, align in (("job", "private"), ("open", "open")):
            result, _ = rig.measure(network, rows, job, "--ids", "ids.txt")
            measured = f"{result.seconds:.1f} s, {result.cost:.2f} X for each row of the table"
            yield f"100 named IDs of {rows:,}, {align} alignment", "", measured

        for command in ("check", "status"):
            took = _seconds([*TWINLESS, command], cwd=bank.folder)
            yield f"`twinless {command}`, with two jobs of {rows:,} rows", "", f"{took:.2f} s"

        time.sleep(3)
        before = tree_cpu(bank.process.pid)
        time.sleep(20)
        used = tree_cpu(bank.process.pid) - before
        yield "an idle daemon and its workers", "no CPU", f"{used:.2f} s of CPU in 20 s"


def sources(rig, rows, peers):
    for kind, target in (("csv", "10%"), ("parquet", "10%"), ("postgresql", "25%")):
        shape = Shape(rows, columns=20, suffix="parquet" if kind == "parquet" else "csv")
        tables = rig.tables(shape)
        files = {party: {"source": str(path)} for party, path in tables.paths.items()}
        with in_postgresql(tables) if kind == "postgresql" else nullcontext(files) as places:
            run = rig.measure_job(shape, sources=places)
            cpu = sum(read_and_write(place, rig.new_folder()) for place in places.values())
        name = f"reading and writing 20 columns at each party, {kind}"
        yield name, f"{target} of the CPU", f"{cpu / run.cpu:.1%} (of {run.cost:.2f} X)"


def python_api(rig, rows, peers):
    for count in (1000, rows):
        program = (
            "import sys, polars; from twinless.daemon.api import local\n"
            "frames = dict(zip('ab', map(polars.read_csv, sys.argv[1:])))\n"
            "print(local(frames, id='id', match='ordered').summary.removed)"
        )
        tables = rig.tables(Shape(count))
        with Sampler() as sampler:
            removed, cpu = run_command([sys.executable, "-c", program, *tables.paths.values()])
        assert int(removed) == tables.removed
        measured = f"{sampler.seconds:.1f} s"
        measured += f", {cpu / count / sampler.x:.2f} X" if count == rows else ""
        yield f"Python `local` on frames of {count:,} rows, start-up included", "", measured


CASES = {
    case.__name__: case
    for case in (
        two_parties,
        spu,
        classic,
        more_parties,
        alignment,
        large,
        wide,
        sources,
        extremes,
        distant,
        cluster,
        small,
        python_api,
    )
}
