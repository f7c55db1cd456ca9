"""Slow links between the parties, and a cluster behind one."""

from benchmarks.tables import Shape
from tests.support.cluster import dask_cluster


def links(rig, rows):
    near = rig.daemons(Shape(rows)).seconds
    for name, link in (
        ("of 100 Mbit/s", {"bit_rate": 100e6}),
        ("with a round trip of 100 ms", {"delay": 0.05}),
    ):
        far = rig.measure_job(Shape(rows), link=link).seconds
        yield (
            f"time over a link {name}",
            f"{far / near - 1:+.0%} ({far:.1f} s for {near:.1f} s)",
        )


def cluster(rig, rows):
    (folder := rig.new_folder()).mkdir()
    with dask_cluster(folder, 2) as (address, _):
        result = rig.daemons(Shape(rows), cluster=address)
    yield (
        "with a Dask cluster, CPU a row on the daemon's machine",
        f"{result.in_x(result.party_cpu):.2f} X, of which {result.in_x(result.loop_cpu):.2f} X in "
        "the daemon itself",
    )
