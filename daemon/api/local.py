"""A run with every party on this machine, on files or data frames."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, Literal, Protocol, TypeVar, Unpack, overload

from twinless.daemon.api.notebook import report_frame
from twinless.daemon.api.portal import block
from twinless.daemon.control.asking import Id, OnReport, id_parts, id_texts, summary_of
from twinless.daemon.local.errors import spelling_settings
from twinless.daemon.local.jobs import JobOptions
from twinless.daemon.report import Summary
from twinless.daemon.settings.config import Job
from twinless.daemon.settings.validation import validate
from twinless.protocol.errors import InputError, TwinlessError

Data = TypeVar("Data", covariant=True)
Frame = TypeVar("Frame", bound="_Shaped")
File = str | PathLike[str]
Match = Literal["ordered", "unordered"]
#: A kind of cleaning, such as "case" or {"phone": "GB"}.
Step = str | Mapping[str, str | Sequence[str]]


class _Shaped(Protocol):
    """A data frame, as far as a type checker can tell without importing its library."""

    @property
    def shape(self) -> tuple[int, ...]: ...


@dataclass(frozen=True)
class Table(Generic[Data]):
    """A path or a data frame, with settings of its own. They mean what they do in a job."""

    data: Data
    _: KW_ONLY
    id: str | Sequence[str] | None = None
    columns: Sequence[str] | None = None
    bags: Mapping[str, Sequence[str]] | None = None
    clean: Mapping[str, Step | Sequence[Step]] | None = None
    empty: Sequence[str] | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    footer: int | str | Sequence[str] | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Result(Generic[Data]):
    """Rows come back in the kind that they came in: pandas, Polars, or the path of a file."""

    #: By party. A dry run has none of these three.
    kept: Mapping[str, Data]
    removed: Mapping[str, Data]
    #: With `aligned=True`: the kept common rows, in the same order at every party.
    aligned: Mapping[str, Data]
    #: The columns `id` and `kept_id`, as text, in the leader's kind. For a dry run, its plan.
    groups: Data
    summary: Summary
    #: The text of each party's report.html. A notebook shows the leader's.
    reports: Mapping[str, str] = field(repr=False)

    def _repr_html_(self) -> str:
        return report_frame(self.reports[self.summary.party])


class Options(JobOptions, total=False):
    #: For the tables that name no ID column of their own.
    id: str | Sequence[str]
    #: The folder for the results. Files need one.
    out: File | None
    #: Examine only these rows.
    ids: Iterable[Id] | None
    #: Rows that never match: their IDs, or a file of them.
    protect: Iterable[Id] | File | None
    keep: str | Mapping[str, str]
    dry_run: bool
    on_report: OnReport | None


@overload
def local(
    tables: Mapping[str, File | Table[File]], *, match: Match, **options: Unpack[Options]
) -> Result[Path]: ...
@overload
def local(
    tables: Mapping[str, Frame | Table[Frame]], *, match: Match, **options: Unpack[Options]
) -> Result[Frame]: ...
@overload
def local(
    tables: Mapping[str, Any], *, match: Match, **options: Unpack[Options]
) -> Result[Any]: ...
def local(tables: Mapping[str, Any], *, match: Match, **options: Unpack[Options]) -> Result[Any]:
    """Remove the joint duplicates of `tables`, each a path, a data frame or a `Table`.

    The keys name the parties, and the first leads. No table is changed.
    """
    from twinless.daemon.api.dataframes import as_input
    from twinless.daemon.local.run import run_local

    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"local() takes no {min(unknown)!r}; a table's own settings go in a Table")
    if not isinstance(tables, Mapping) or not tables:
        raise InputError('give the tables by party, as in {"bank": ..., "shop": ...}.')
    out, ids = options.pop("out", None), options.pop("ids", None)
    on_report, keep = options.pop("on_report", None), options.pop("keep", "first")
    protect, dry_run = options.pop("protect", None), options.pop("dry_run", False)
    given = {party: t if isinstance(t, Table) else Table(t) for party, t in tables.items()}
    if out is None and any(isinstance(table.data, str | PathLike) for table in given.values()):
        raise InputError(
            "the results of a file are files, in a dry run too. Name a folder for them with `out`."
        )

    leader = next(iter(given))
    with spelling_settings("python"), TemporaryDirectory(prefix="twinless-") as work:
        inputs, jobs = {}, {}
        for place, (party, table) in enumerate(given.items()):
            try:
                job = _job(table, match=match, keep=keep if party == leader else "first", **options)
                inputs[party] = as_input(table.data, job, Path(work, f"{place}.parquet"))
            except InputError as error:
                raise InputError(f"{party}: {error}", culprit=party) from None
            jobs[party] = job.model_copy(update={"source": str(inputs[party].source)})
        id_columns = jobs[leader].id_columns
        run = run_local(
            jobs,
            Path(work, "out") if out is None else Path(out).absolute(),
            match=match,
            ids=id_texts(ids, len(id_columns)),
            protect=None if protect is None else _id_file(protect, id_columns, Path(work)),
            dry_run=dry_run,
            on_report=on_report,
            **{name: getattr(job, name) for name in JobOptions.__optional_keys__},
        )
        try:
            summary = summary_of(block(run))
        except TwinlessError as error:
            # The caller gave a frame, and knows nothing of the file that it became.
            error.args = (re.sub(rf"{re.escape(work)}/\d\.parquet: ", "", str(error)),)
            raise
        folder = Path(summary.output or "")

        def rows(name: str, written: bool) -> dict[str, Any]:
            return {party: it.rows(folder / party, name) for party, it in inputs.items() if written}

        return Result(
            kept=rows("kept", not dry_run),
            removed=rows("removed", not dry_run),
            aligned=rows("aligned", job.aligned and not dry_run),
            groups=inputs[leader].groups(folder / ("plan.csv" if dry_run else "groups.csv")),
            summary=summary if out else summary.model_copy(update={"output": None}),
            reports={party: (folder / party / "report.html").read_text("utf-8") for party in given},
        )


def _id_file(ids: Iterable[Id] | File, columns: Sequence[str], work: Path) -> Path:
    if isinstance(ids, str | PathLike):
        return Path(ids).absolute()
    path = work / "protect.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([columns, *id_parts(ids, len(columns))])
    return path


def _job(table: Table[Any], **shared: object) -> Job:
    """Check the settings as a configuration's are checked. The run fills in source and parties."""
    own = {name: it for name, it in vars(table).items() if name != "data" and it is not None}
    return validate(Job, {"source": "", "parties": ["a", "b"], **shared, **own})
