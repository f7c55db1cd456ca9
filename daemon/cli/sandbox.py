"""The command behind docker-compose.yml."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, Json, finish
from twinless.daemon.cli.terminal import facts, print_json, say, tell
from twinless.protocol.errors import InputError, TwinlessError

if TYPE_CHECKING:
    from twinless.daemon.report import Report

#: In seconds.
HEALTH_PATIENCE, RUN_PATIENCE = 5, 120


def sandbox(
    step: Annotated[Literal["prepare", "health", "verify"], typer.Argument(metavar="STEP")],
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="The sandbox; for health, a party's part.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Take one step for the Compose test network.

    \b
    prepare  Make three parties' keys, passwords and tables, and the broker's definitions.
    health   Ask one party's daemon whether it is well.
    verify   Run the job, approve its plan, run again, and compare with the known answer.
    """
    {"prepare": _prepare, "health": _health, "verify": _verify}[step](folder, as_json)


def _prepare(root: Path, as_json: bool) -> None:
    from twinless.daemon.local.sandbox import prepare

    keys = prepare(root)
    if as_json:
        print_json({"public_keys": keys})
    else:
        say("The sandbox is ready, with these public keys:")
        facts(list(keys.items()))


def _health(folder: Path, as_json: bool) -> None:
    from contextlib import closing
    from http.client import HTTPConnection, HTTPException

    from twinless.daemon.settings.addresses import split_address
    from twinless.daemon.settings.loading import load_config

    address = load_config(folder / DEFAULT_CONFIG, needs=[]).monitor
    if address is None:
        raise InputError("this party has no health endpoint. Set `monitor` in its configuration.")
    try:
        with closing(HTTPConnection(*split_address(address), timeout=HEALTH_PATIENCE)) as daemon:
            daemon.request("GET", "/health")
            answer = daemon.getresponse()
            text = answer.read().decode(errors="replace").strip()
    except (OSError, HTTPException):
        raise TwinlessError(f"the daemon does not answer on {address}. See its log.") from None
    if answer.status != 200:
        raise TwinlessError(text)
    if as_json:
        print_json({"ok": True})
    else:
        say(text)


def _verify(root: Path, as_json: bool) -> None:
    from twinless.daemon.cli.requests import ask
    from twinless.daemon.cli.summary import show_outcome
    from twinless.daemon.control.asking import approve_request, report_of, run_request, summary_of
    from twinless.daemon.local.sandbox import APPROVER, JOB, LEADER, verify
    from twinless.daemon.settings.loading import load_config

    leader, approver = (
        load_config(root / party / DEFAULT_CONFIG, needs=["control"])
        for party in (LEADER, APPROVER)
    )

    def run() -> "Report":
        request = run_request(leader, JOB, ids=None, dry_run=False, request_id=None)
        return report_of(finish(ask(leader, request, seconds=RUN_PATIENCE)))

    report = run()
    if waiting := summary_of(report).awaiting:
        verify(root, report.run)
        tell(f"Run {report.run} planned {waiting} removals, and waits for {APPROVER} to approve.")
        # Through its daemon, since the examiner may not write to a party's journal.
        finish(ask(approver, approve_request(report.run), seconds=RUN_PATIENCE))
        tell(f"Approved the plan in {APPROVER}'s name. Running again.")
        report = run()
    removed = verify(root, summary_of(report).run)
    show_outcome(report, as_json)
    if not as_json:
        say()
        say(f"Correct: every party removed exactly the {removed} known duplicates.", "bold green")
