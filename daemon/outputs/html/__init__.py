"""report.html: one page on which a person reviews a run. It has no script and loads nothing."""

import json
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from twinless.daemon.outputs.html import groups, wording
from twinless.daemon.outputs.html.disclosures import disclosures
from twinless.daemon.outputs.review import Review

#: What samples.json holds, for `twinless run` to show.
SAMPLE_GROUPS = SAMPLE_ROWS = 3

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    number="{:,}".format, count=wording.count, listed=wording.listed, share=wording.share
)
# Compiled on import, which the fork server does once for all table processes.
for _name in _templates.list_templates():
    _templates.get_template(_name)


def write_report(review: Review, folder: Path) -> None:
    """Write report.html and samples.json. Both hold a few of this party's rows."""
    summary, job = review.summary, review.job
    found = groups.overview(review)
    planned = int(np.count_nonzero(review.planned))
    page = _templates.get_template("report.html").render(
        report=review.report,
        summary=summary,
        job=job,
        me=summary.party,
        peers=[party for party in job.parties if party != summary.party],
        found=len(review.rows),
        planned=planned,
        removed=len(review.rows) - planned,
        groups=found,
        source=wording.source(job),
        columns=wording.columns(job, summary.settings.columns if summary.settings else ()),
        keep=wording.keep(job),
        disclosures=disclosures(review),
    )
    # A path need not be valid Unicode.
    (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")
    shown = [*found.largest, *found.sample][:SAMPLE_GROUPS]
    samples = [[row.cells for row in group.rows[:SAMPLE_ROWS]] for group in shown]
    (folder / "samples.json").write_text(json.dumps(samples), encoding="utf-8")
