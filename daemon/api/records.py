"""What the commands and the clients do on the journal. None of it needs a daemon or a broker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from twinless.daemon import clock
from twinless.daemon.control.asking import Id, current_user, id_texts
from twinless.daemon.control.messages import RemovalCommand
from twinless.daemon.journal import commands, history, record
from twinless.daemon.journal.access import exists, open_journal
from twinless.daemon.journal.explain import RemovedRow, explain
from twinless.daemon.journal.lock import daemon_is_running
from twinless.daemon.report import Report, Summary, new_run_id
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.settings.loading import find_job, load_config
from twinless.daemon.tables.spec import ID_JOINER, fold_name
from twinless.protocol.errors import InputError
from twinless.protocol.kinds import Kind


def find_run(state: Path, name: str) -> Report:
    try:
        return history.look_up(state, name)
    except InputError as error:
        if daemon_is_running(state):
            raise
        raise InputError(f"{error}\nA queued request shows only once the daemon is up.") from None


def is_last_done(state: Path, report: Report) -> bool:
    """Whether no later run of the job has overtaken this one."""
    done = (it for it in history.history(state) if it.job == report.job and it.status == "done")
    return next(done).run == report.run


def is_partly_undone(state: Path, report: Report) -> bool:
    """Whether undos have restored some of the run's rows, and not all."""
    if not (report.undone and report.summary) or report.undone_rows >= report.summary.removed:
        return False
    # `removed` also counts rows that earlier runs had removed.
    with open_journal(state) as database:
        return bool(record.ids_of_run(database, report.run))


def commands_of(config: Config, name: str) -> list[RemovalCommand]:
    """A run's commands again, less the IDs that have been restored since."""
    report = history.look_up(config.state, name)
    with open_journal(config.state) as database:
        if stored := commands.of_run(database, report.run):
            return stored
        pairs = record.pairs_of_run(database, report.run)
    if not pairs:
        return []

    import polars as pl

    from twinless.daemon.outputs.commands import removal_commands

    job = config.jobs.get(report.job)
    ids, kept_ids = pl.DataFrame(pairs, {"id": pl.String, "kept_id": pl.String}, orient="row")
    split = job is None or len(job.id_columns) > 1
    return list(removal_commands(report.run, report.job, ids, kept_ids, split=split))


def explain_row(config: Config, row: Id, job: str | None) -> list[RemovedRow]:
    """The removals of a row, oldest first. The source is not read."""
    jobs = config.jobs if job is None else {job: find_job(config, job)}
    (given,) = id_texts([row], None) or []
    parts = [given] if isinstance(given, str) else given
    if jobs and all(len(it.id_columns) != len(parts) for it in jobs.values()):
        columns = " or ".join(dict.fromkeys(", ".join(it.id_columns) for it in jobs.values()))
        raise InputError(f"the ID has {len(parts)} part(s). Give one for each of: {columns}.")
    if not exists(config.state):  # an empty answer would pass for "never removed"
        raise InputError(f"there is no journal in {config.state}. Ask on the daemon's machine.")
    written = ID_JOINER.join(parts)
    # What one job's cleaning makes of the ID may be another row's ID in another job.
    cleaned_by = defaultdict(set)
    for name, it in config.jobs.items():
        if len(it.id_columns) == len(parts) and (cleaned := _cleaned(parts, it)) != written:
            cleaned_by[cleaned].add(name)
    found = explain(config.state, [written], job)
    for cleaned, names in cleaned_by.items():
        more = explain(config.state, [cleaned], job)
        found += [it for it in more if it.job in names and it not in found]
    return sorted(found, key=lambda removal: removal.at)


def _cleaned(parts: Sequence[str], job: Job) -> str:
    import polars as pl

    from twinless.daemon.tables.cleaning import clean
    from twinless.daemon.tables.values import BadCell

    cleanings = {fold_name(column): steps for column, steps in job.clean.items()}
    with suppress(BadCell):  # then it is no ID of this job, unless as it stands
        parts = [
            clean(pl.Series([part]), cleanings.get(fold_name(column), ())).item()
            for part, column in zip(parts, job.id_columns, strict=True)
        ]
    return ID_JOINER.join(parts)


def job_of_run(config: Config, run: str, job: str | None, *, alone: bool) -> str:
    """By the journal; without it, `job`, or the only job that can be meant."""
    if known := _known(config.state, run):
        if job not in (None, known.job):
            raise InputError(f"run {known.run} is of the job {known.job}, not {job}.")
        job = known.job
    if job is not None:
        find_job(config, job)
        return job
    jobs = [name for name, it in config.jobs.items() if it.apply == "delete" or not alone]
    if not jobs:
        return find_run(config.state, run).job
    if len(jobs) > 1:
        raise InputError(
            f"the journal has no run {run!r}, so its job is unknown. "
            f"Name one of {', '.join(jobs)} with --job."
        )
    return jobs[0]


def undo_alone(path: Path, run: str, ids: Iterable[Id] | None, job: str | None) -> Report:
    """Undo at this party only. For a run that the journal lacks, the archive is enough."""
    from twinless.daemon.runs import alone

    job = job_of_run(load_config(path, needs=[]), run, job, alone=True)
    config = load_config(path, needs=["sources"], job=job)
    named = id_texts(ids, len(config.jobs[job].id_columns))
    if config.jobs[job].apply == "delete" and not _known(config.state, run):
        return _undo_from_archive(config, job, run, named)
    return alone.undo_alone(config, find_run(config.state, run), named, current_user())


def _undo_from_archive(
    config: Config, job: str, run: str, ids: Sequence[str | list[str]] | None
) -> Report:
    from twinless.daemon.tables.sql.undo import undo

    began = clock.now()
    restored = undo(config.jobs[job], run, ids)
    if not restored:
        raise InputError(
            f"the journal has no single run {run!r}, and the archive of {job} has no such rows. "
            "Give the run's whole ID, as in the archive's column twinless_run."
        )
    about = {"run": new_run_id(), "job": job, "leader": config.name, "undoes": run}
    note = "The journal lacks that run, so only the table changed: no files, no restore commands."
    counts = {"rows": 0, "common": 0, "distinct": 0, "removed": 0, "restored": restored}
    summary = {"party": config.name, "deleted": True, "declared": {}, "notes": [note], **counts}
    return Report.model_validate(
        {**about, "kind": Kind.UNDO, "alone": True, "status": "done", "created": began}
        | {"summary": Summary.model_validate({**about, "kind": Kind.UNDO, **summary})}
    )


def _known(state: Path, run: str) -> Report | None:
    with suppress(InputError):
        return history.look_up(state, run)
    return None
