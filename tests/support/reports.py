"""A report of a finished run, for tests of what shows or counts one."""

from datetime import UTC, datetime

from twinless.daemon.report import Report, StageCost, Summary

RUN = "20270102-171100-9f3a1c2b7d4e5f60"


def finished(**figures):
    names = {"run": RUN, "job": "customers", "leader": "bank"}
    usual = {"party": "bank", "dry_run": False, "declared": {"bank": 2000, "shop": 1800}}
    usual |= {"rows": 2000, "common": 1500, "distinct": 1400, "removed": 100}
    usual |= {"stages": {"tagging": StageCost(seconds=75, bytes_sent=2_500_000)}}
    summary, now = Summary(**names, **usual | figures), datetime.now(UTC)
    return Report(**names, status="done", created=now, ended=now, summary=summary)
