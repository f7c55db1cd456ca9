"""Makes requests for the daemon, and turns its answers into results or errors."""

import os
import secrets
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import timedelta
from getpass import getuser
from operator import index
from socket import gethostname
from typing import Any

from pydantic import ValidationError

from twinless.daemon.control.messages import (
    MAX_REQUEST_IDS,
    REQUEST_LIFETIME,
    Reply,
    Request,
    RowId,
)
from twinless.daemon.report import Report, Summary
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import find_job
from twinless.protocol.errors import InputError, TwinlessError

#: One value, or one for each ID column.
Id = str | int | Sequence[str | int]
OnReport = Callable[[Report], None]


def run_request(
    config: Config,
    job: str,
    ids: Iterable[Id] | None,
    dry_run: bool,
    request_id: str | None,
    lifetime: timedelta = REQUEST_LIFETIME,
) -> Request:
    """A daemon that has not taken the request within `lifetime` refuses it."""
    named = id_texts(ids, len(find_job(config, job).id_columns))
    return _request(request_id, lifetime, job=job, ids=named, dry_run=dry_run)


def approve_request(run: str, revoke: bool = False) -> Request:
    return _request(None, action="approve", run=run, revoke=revoke)


def undo_request(
    run: str, ids: Iterable[Id] | None = None, request_id: str | None = None
) -> Request:
    """The daemon checks that the IDs have the parts that the run's job needs."""
    return _request(request_id, action="undo", run=run, ids=id_texts(ids, None))


def cancel_request(run: str, force: bool = False) -> Request:
    return _request(None, action="cancel", run=run, force=force)


def check_request() -> Request:
    return _request(None, action="check")


def id_parts(ids: Iterable[Id], width: int | None) -> list[list[str]]:
    """The texts of IDs of `width` columns. With None, the first ID sets the width."""
    # To iterate over a table or a mapping gives the names of its columns.
    if isinstance(ids, Mapping) or hasattr(type(ids), "columns"):
        raise InputError(
            f"the IDs should be a list, not a {type(ids).__name__}. "
            'Give the ID column, as in table["id"], or a tuple for each ID of several columns.'
        )
    try:
        if isinstance(ids, str | bytes):
            raise TypeError
        rows: list[Any] = [row if isinstance(row, list | tuple) else [row] for row in ids]
        texts = [list(map(_part_text, row)) for row in rows]
    except TypeError:
        raise InputError("the IDs should be a list of texts or whole numbers.") from None
    width = width or (len(texts[0]) if texts else 1)
    if any(len(row) != width for row in texts):
        raise InputError(f"each ID should have {width} part(s), one for each ID column.")
    return texts


def _part_text(part: str | int) -> str:
    if isinstance(part, bool):  # a mask of rows would name the IDs 0 and 1
        raise TypeError
    return part if isinstance(part, str) else str(index(part))


def id_texts(ids: Iterable[Id] | None, width: int | None) -> list[RowId] | None:
    """`id_parts`, as a request holds them."""
    if ids is None:
        return None
    texts = id_parts(ids, width)
    if not 0 < len(texts) <= MAX_REQUEST_IDS:
        raise InputError(
            f"a request names 1 to {MAX_REQUEST_IDS:,} IDs, not {len(texts):,}. "
            "To examine every row, leave the list out."
        )
    return [row[0] if len(row) == 1 else row for row in texts]


async def last_reply(
    replies: AsyncGenerator[Reply, None], on_report: OnReport | None = None
) -> Reply:
    """Raises InputError if the daemon refused the request."""
    async with aclosing(replies):
        async for reply in replies:
            if reply.error:
                raise InputError(reply.error)
            if reply.report and on_report:
                on_report(reply.report)
    return reply


async def last_report(
    replies: AsyncGenerator[Reply, None], on_report: OnReport | None = None
) -> Report:
    return report_of(await last_reply(replies, on_report))


def report_of(reply: Reply) -> Report:
    if reply.report is None:
        raise TwinlessError("the daemon answered without a report. See `twinless status`.")
    return reply.report


def summary_of(report: Report) -> Summary:
    """The summary of a run that is done. A run that failed raises its failure."""
    if report.status == "done" and report.summary:
        return report.summary
    if failure := report.failure:
        kind = InputError if failure.bad_input else TwinlessError
        raise kind(failure.text, failure.reason, failure.party)
    raise TwinlessError(f"run {report.run} is not over. See `twinless status {report.run}`.")


def confirm_cancelled(report: Report) -> None:
    """Raises unless the run ended with nothing removed."""
    if report.status != "failed" and not report.withdrawn:
        raise TwinlessError(
            f"it is too late to cancel run {report.run}. See `twinless status {report.run}`."
        )


def current_user() -> str:
    user = str(os.getuid())
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getuser()
    return f"{user}@{gethostname()}"


def _request(
    request_id: str | None, lifetime: timedelta = REQUEST_LIFETIME, **fields: Any
) -> Request:
    if request_id is None:
        request_id = secrets.token_hex(16)
    try:
        request = Request(request_id=request_id, requested_by=current_user(), **fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]}: {fault['msg']}.") from None
    return request.stamp(lifetime)
