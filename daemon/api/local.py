"""A run with every party on this machine, on files or data frames."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from twinless.daemon.api.portal import block
from twinless.daemon.control.asking import Id, OnReport, id_texts, summary_of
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
    footer: int | str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Result(Generic[Data]):
    """Rows come back in the kind that they came in: pandas, Polars, or the path of a file."""

    kept: Mapping[str, Data]
    removed: Mapping[str, Data]
    #: The columns `id` and `kept_id`, as text, in the leader's kind.
    groups: Data
    summary: Summary


class Options(TypedDict, total=False):
    #: For the tables that name no ID column of their own.
    id: str | Sequence[str]
    #: The folder for the results. Files need one.
    out: File | None
    #: Examine only these rows.
    ids: Iterable[Id] | None
    on_report: OnReport | None
    # As in a job:
    keep: str | Mapping[str, str]
    max_removed: float | None
    method: Literal["oblivious", "classic"]
    align: Literal["private", "open"]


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
    from twinless.daemon.api.dataframes import hold
    from twinless.daemon.local.run import run_local

    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"local() takes no {min(unknown)!r}; a table's own settings go in a Table")
    if not isinstance(tables, Mapping) or not tables:
        raise InputError('give the tables by party, as in {"bank": ..., "shop": ...}.')
    out, ids = options.pop("out", None), options.pop("ids", None)
    on_report, keep = options.pop("on_report", None), options.pop("keep", "first")
    given = {party: t if isinstance(t, Table) else Table(t) for party, t in tables.items()}
    if out is None and any(isinstance(table.data, str | PathLike) for table in given.values()):
        raise InputError("the results of a file are files. Name a folder for them with `out`.")

    leader = next(iter(given))
    with TemporaryDirectory(prefix="twinless-") as work:
        holders, jobs = {}, {}
        for place, (party, table) in enumerate(given.items()):
            try:
                job = _job(table, match=match, keep=keep if party == leader else "first", **options)
                holders[party] = hold(table.data, job, Path(work, f"{place}.parquet"))
            except InputError as error:
                raise InputError(f"{party}: {error}") from None
            jobs[party] = job.model_copy(update={"source": str(holders[party].source)})
        folder = Path(work, "out") if out is None else Path(out).absolute()
        run = run_local(
            jobs,
            folder,
            match=match,
            method=job.method,
            align=job.align,
            max_removed=job.max_removed,
            ids=id_texts(ids, len(jobs[leader].id_columns)),
            on_report=on_report,
        )
        try:
            summary = summary_of(block(run))
        except TwinlessError as error:
            # The caller gave a frame, and knows nothing of the file that it became.
            error.args = (re.sub(rf"{re.escape(work)}/\d\.parquet: ", "", str(error)),)
            raise
        parts = {party: holder.split(folder / party) for party, holder in holders.items()}
        return Result(
            kept={party: kept for party, (kept, _) in parts.items()},
            removed={party: removed for party, (_, removed) in parts.items()},
            groups=holders[leader].groups(folder / "groups.csv"),
            summary=summary if out else summary.model_copy(update={"output": None}),
        )


def _job(table: Table[Any], **shared: object) -> Job:
    """Check the settings as a configuration's are checked. The run fills in source and parties."""
    own = {name: it for name, it in vars(table).items() if name != "data" and it is not None}
    return validate(Job, {"source": "", "parties": ["a", "b"], **shared, **own})
