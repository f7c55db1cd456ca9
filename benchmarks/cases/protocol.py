"""What a row costs, by the number of parties, the library and the method; and what others need."""

import os
from unittest.mock import patch

from benchmarks.tables import Shape


def _job(name, result):
    return (
        name,
        f"{result.rows:,}",
        f"{result.cost:.2f} X",
        f"{result.bytes / result.rows:,.0f}",
        f"{result.seconds:.0f} s",
        f"{result.busy:.0%}",
    )


def _alignment_cost(result):
    return result.in_x(result.stage_cpu["aligning"])


def _two_parties(measure, rows, library=""):
    yield _job(f"2 parties, ordered{library}", measure(Shape(rows)))
    yield _job(f"2 parties, unordered{library}", measure(Shape(rows), match="unordered"))
    partial = measure(Shape(rows, common=0.9))
    yield _job(f"2 parties, ordered, 90% in common{library}", partial)
    alignment = f"{_alignment_cost(partial):.2f} X"
    yield f"of that, private alignment{library}", f"{rows:,}", alignment, "", "", ""


def two_parties(rig, rows):
    yield from _two_parties(rig.daemons, rows)
    yield _job("2 parties, ordered, through `local`", rig.local(Shape(rows)))
    yield "event-loop lag", rig.daemons(Shape(rows, common=0.9)).lag


def more_parties(rig, rows):
    for parties, share in ((3, 2), (5, 4)):
        yield _job(f"{parties} parties, ordered", rig.daemons(Shape(rows // share, parties)))


def libsodium(rig, rows):
    with patch.dict(os.environ, TWINLESS_KERNEL="off"):
        yield from _two_parties(rig.measure_job, rows // 5, ", libsodium")
        for parties, share in ((3, 4), (5, 8)):
            result = rig.measure_job(Shape(rows // share, parties))
            yield _job(f"{parties} parties, ordered, libsodium", result)


def large(rig, rows):
    base, result = (rig.daemons(Shape(count, common=0.9)) for count in (rows, 10 * rows))
    yield _job("ten times the rows, 90% in common", result)
    yield "CPU a row at ten times the rows", f"{result.cost / base.cost - 1:+.0%}"
    yield "memory of the largest party at ten times the rows", f"{result.memory / 1e9:.2f} GB"
    yield "event-loop lag at ten times the rows", result.lag


def classic(rig, rows):
    result = rig.daemons(Shape(rows // 200), method="classic")
    yield _job('2 parties, ordered, `method = "classic"`', result)


def peers(rig, rows):
    if not rig.peers:
        return

    def compared(name, theirs, ours):
        cost, size = f"{theirs.cost:.2f} X", f"{theirs.bytes / theirs.rows:,.0f}"
        return name, f"{theirs.rows:,}", cost, size, f"{theirs.cost / ours:.1f} times"

    theirs = rig.peers.run("spu_distinct.py", "cheetah", "-n", 10_000, "--hide-order")
    name = "SPU Cheetah: the same job, showing only the rows to remove"
    yield compared(name, theirs, rig.daemons(Shape(rows)).cost)
    alignment = _alignment_cost(rig.daemons(Shape(rows, common=0.9)))
    for name, *words in (
        ("SPU's PSI by Diffie-Hellman on Curve25519", "spu_psi.py", "ecdh-25519", "-n", 100_000),
        ("SPU's PSI by vector OLE (RR22)", "spu_psi.py", "rr22", "-n", 1_000_000),
        ("OpenMined PSI", "openmined_psi.py", "-n", 20_000),
    ):
        yield compared(f"{name}: alignment", rig.peers.run(*words), alignment)
