"""Logging is a process's own affair, so each test has a process."""

import json
import subprocess
import sys
import textwrap

START = """
import asyncio, logging, threading, warnings, structlog
from twinless.daemon.observability.logs import configure_logs, get_logger
def fail():
    cell = "hunter2"
    raise ValueError(cell)
"""


def run(program):
    source = START + textwrap.dedent(program)
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)


def test_logs_are_json_lines_that_withhold_what_may_be_secret():
    done = run("""
        configure_logs()
        log = get_logger("twinless.test").bind(run="r1")
        log.debug("hidden")
        structlog.get_logger().info("connected", to="amqp://bank:hunter2@mq/v")
        logging.getLogger("aio_pika").info("quiet")
        logging.getLogger("aio_pika").error("got hunter2 and %r", b"hunter2")
        try:
            fail()
        except ValueError as error:
            log.exception("failed")
            log.warning("noted", error=error)
            logging.getLogger("aiormq").exception("hunter2", stack_info=True)
        warnings.warn("hunter2")
        thread = threading.Thread(target=fail)
        thread.start(), thread.join()
        async def main():
            asyncio.get_running_loop().call_soon(fail)
            await asyncio.sleep(0)
        asyncio.run(main())
        fail()
    """)
    assert done.stdout == ""
    assert "hunter2" not in done.stderr
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    withheld, uncaught = "library message withheld", "uncaught exception"
    assert [line["event"] for line in lines] == [
        *("connected", withheld, "failed", "noted", withheld, withheld),
        *(uncaught, withheld, uncaught),
    ]
    assert lines[0]["to"] == "amqp://mq/v"
    assert lines[2]["exception"].startswith("ValueError at <string>:6")
    assert (lines[2]["run"], lines[2]["level"]) == ("r1", "error")


def test_a_host_program_hears_nothing_unless_it_asks():
    done = run("""
        get_logger().error("unheard")
        assert not structlog.is_configured() and not logging.root.handlers
        logging.basicConfig()
        try:
            fail()
        except ValueError:
            get_logger().exception("asked for")
    """)
    assert (done.returncode, done.stdout) == (0, "")
    assert "asked for" in done.stderr
    assert "unheard" not in done.stderr
    assert "hunter2" not in done.stderr
