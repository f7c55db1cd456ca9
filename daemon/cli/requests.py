"""Sends a request to this party's daemon, and waits for what comes of it."""

import asyncio

from twinless.daemon.broker.client import NO_DAEMON, BrokerClient
from twinless.daemon.cli.options import finish
from twinless.daemon.cli.progress import show_progress
from twinless.daemon.cli.summary import show_outcome
from twinless.daemon.cli.terminal import duration, print_json, say, tell
from twinless.daemon.control.asking import OnReport, last_reply, report_of
from twinless.daemon.control.messages import Reply, Request
from twinless.daemon.report import Report
from twinless.daemon.settings.config import Config
from twinless.daemon.settings.loading import load_key
from twinless.protocol.errors import Reason, TwinlessError


def follow_run(config: Config, request: Request, timeout: float | None, as_json: bool) -> None:
    """Show the progress and the outcome of a run or an undo."""
    run_id = None

    def on_report(report: Report) -> None:
        nonlocal run_id
        if run_id is None and not report.over:
            tell(f"Run {report.run}")
        run_id = report.run
        show(report)

    try:
        with show_progress() as show:
            reply = finish(ask(config, request, on_report, timeout))
    except KeyboardInterrupt:
        if run_id:
            tell(f"The run goes on. To stop it: twinless cancel {run_id}")
        else:
            tell("A request that reached the queue stays there, and the daemon will run it.")
        raise
    show_outcome(report_of(reply), as_json, replayed=reply.replayed)


async def ask(
    config: Config,
    request: Request,
    on_report: OnReport | None = None,
    seconds: float | None = None,
) -> Reply:
    """The last reply. After `seconds`, the request is withdrawn or its run is cancelled."""
    async with BrokerClient(config, load_key(config)) as client:
        try:
            async with asyncio.timeout(seconds):
                return await last_reply(client.follow(request, notice), on_report)
        except TimeoutError:
            return await _give_up(client, request, f"no result after {duration(seconds or 0)}")


async def _give_up(client: BrokerClient, request: Request, cause: str) -> Reply:
    """Returns only for a run that was done before it could be cancelled."""
    try:
        reply = await client.withdraw(request)
    except TwinlessError as error:
        text = f"{cause}. A run that has begun may go on; see `twinless status`. Cause: {error}"
        raise TwinlessError(text) from None
    if reply is None:
        result = (
            "The daemon does not answer. The request is withdrawn, and a run that has begun is "
            "cancelled when the daemon is back."
        )
    elif reply.report is None:
        result = "The request is withdrawn, and never ran."
    elif reply.report.status == "done":
        return reply
    elif reply.report.over:
        result = f"Run {reply.report.run} is cancelled, and changed nothing."
    else:
        run = reply.report.run
        raise TwinlessError(f"{cause}. It is too late to cancel; see `twinless status {run}`.")
    raise TwinlessError(f"{cause}. {result}", Reason.CANCELLED)


def queue(config: Config, request: Request, as_json: bool) -> None:
    """Leave the request with the broker, and do not wait."""

    async def submit() -> None:
        async with BrokerClient(config, load_key(config)) as client:
            await client.submit(request)
            if not await client.daemon_is_up():
                notice(NO_DAEMON)

    finish(submit())
    if as_json:
        print_json({"status": "queued", "request_id": request.request_id})
    elif request.action == "cancel":
        tell(f"The request to cancel is queued. See `twinless status {request.run}`.")
    else:
        tell("The request is queued, under this ID:")
        say(request.request_id)


def notice(text: str) -> None:
    tell(text[:1].upper() + text[1:])
