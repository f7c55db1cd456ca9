"""What a party knows at the end of a run, made without running one."""

import numpy as np

from twinless.daemon import clock
from twinless.daemon.outputs.review import Review
from twinless.daemon.report import Report, SettingsUsed, Summary
from twinless.daemon.settings.config import Job
from twinless.daemon.tables.opening import open_source

RUN = "20270104-090000-0123456789abcdef"


def review_of(path, twin_of, planned=(), *, job=None, report=None, party="bank", **figures):
    """`twin_of` has the twin of each duplicate row of the file; `figures` go in the summary."""
    settings = {"parties": ["bank", "shop"], "match": "ordered", "id": "id"} | (job or {})
    job = Job(source=str(path), **settings)
    source = open_source(job, RUN, path.parent / "work")
    snapshot = source.read()
    rows = np.array(sorted(twin_of), np.int64)
    twins = np.array([twin_of[row] for row in rows.tolist()], np.int64)
    about = {"run": RUN, "job": "customers", "leader": job.led_by}
    about |= {name: figures.pop(name) for name in ("kind", "undoes") if name in figures}
    used = SettingsUsed(columns=snapshot.columns, clean={}, keep=None, source_digest="5e" * 32)
    usual = {
        "rows": snapshot.rows,
        "common": snapshot.rows,
        "distinct": snapshot.rows - len(rows),
        "removed": len(rows) - len(planned),
        "declared": dict.fromkeys(job.parties, snapshot.rows),
        "settings": used,
    }
    return Review(
        Report(**about, status="running", created=clock.now(), **report or {}),
        Summary(**about, party=party, **usual | figures),
        job,
        source,
        rows,
        twins,
        np.isin(rows, planned),
    )
