"""Commands that test and start this party's daemon."""

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, Json, start_logs
from twinless.daemon.cli.terminal import count, print_json, say

STYLES = {"ok": "green", "failed": "bold red", "skipped": "yellow", "note": "yellow"}


def check(config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Try everything that a run needs.

    Tries the configuration, the key, each source and output, the cluster, the broker, each peer
    and each job's terms, and says how to fix what fails. No data leaves this party.
    """
    import signal
    from dataclasses import asdict

    from twinless.daemon.check import examine

    start_logs("critical")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no copy of a table stays
    findings = []
    for finding in examine(config):
        findings.append(finding)
        if not as_json:
            label = (f"{finding.verdict:9}", STYLES[finding.verdict])
            say(f"{finding.subject}: {finding.text}", label=label)
    failed = [finding for finding in findings if finding.verdict == "failed"]
    if as_json:
        print_json({"ok": not failed, "findings": [asdict(finding) for finding in findings]})
    else:
        say()
        say(f"{count(len(failed), 'thing')} to fix." if failed else "All is well.", "bold")
    if failed:
        raise typer.Exit(2 if failed[0].subject == "configuration" else 1)


def serve(config: ConfigFile = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Run this party's daemon.

    It leads this party's own jobs and follows those of its peers, until SIGTERM or
    Ctrl-C. Logs go to standard error, as JSON lines unless that is a terminal. TWINLESS_LOG
    sets their level: debug, info, warning or error.
    """
    import asyncio

    from twinless.daemon.node import serve as daemon
    from twinless.daemon.settings.loading import load_config

    settings = load_config(config)
    start_logs("info", as_json or None)
    asyncio.run(daemon.serve(settings))
