"""Follows docs/walkthrough.md from its second step on, with a shell for each prompt.

Only the broker's address, the home folder, the user, the public keys and the runs' IDs differ from
the page, and `sudo` is left out.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.network import Network, until
from tests.support.rabbit import CHECKOUT
from twinless.daemon.api import Client
from twinless.daemon.control.asking import current_user
from twinless.daemon.workers.arithmetic import describe_arithmetic

pytestmark = pytest.mark.slow

PAGE = (CHECKOUT / "docs/walkthrough.md").read_text()
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^(\w+)\$ ([^\n]*)\n(.*?)(?=^\w+\$ |\Z)", re.M | re.S)
KEY = re.compile(r"twinless1\w{56}")
RUN = re.compile(r"\d{8}-\d{6}-[0-9a-f]{16}")
END = "end of the command, with status "
#: A party's file in the walk-through of version 0.1. Users have it, so it must not change.
FIRST_CONFIGURATION = """
name = "{me}"
key = "{me}.key"
broker = "amqp://{me}:${{BROKER_PASSWORD}}@localhost:5672/federation"

[peers]
{peer} = "{key}"

[jobs.customers]
parties = ["bank", "shop"]
match = "ordered"
source = "{source}"
id = "{id}"
output = "out"
"""


class Terminal:
    def __init__(self, folder, environment):
        folder.mkdir()
        environment = environment | {"TMPDIR": str(folder)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._shell = subprocess.Popen(
            ["bash"], cwd=folder, env=environment, text=True, start_new_session=True, **pipes
        )

    def type(self, command, status):
        # The shell reads its commands from standard input, so no command may.
        print(f"{{ {command}\n}} < /dev/null; echo {END}$?", file=self._shell.stdin, flush=True)
        output = ""
        while not (line := self._shell.stdout.readline()).startswith(END):
            assert line, output
            output += line
        assert line == f"{END}{status}\n", f"{command}\n{output}"
        return output

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()


@pytest.fixture
def terminals(rabbit, tmp_path):
    environment = rabbit._environment()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    terminals = {
        name: Terminal(tmp_path / name, environment) for name in ("bank", "shop", "broker")
    }
    yield terminals
    for terminal in terminals.values():
        terminal.close()
    for path in ("vhosts/federation", "users/bank", "users/shop"):
        with suppress(OSError):
            rabbit.api("DELETE", path)


def shows(shown, output):
    """Line for line, where "…" stands for any lines."""
    lines = shown.rstrip().splitlines()
    pattern = "".join(r"(.*\n)*" if line == "…" else re.escape(line + "\n") for line in lines)
    return re.fullmatch(pattern, output)


def settle(command, folder, rabbit):
    """Wait for what a command leaves going on, since nobody types as fast as a test."""
    if command.endswith("&"):
        log = folder / "serve.log"
        until(lambda: log.exists() and "serving" in log.read_text())
    elif "import_definitions" in command:
        (definitions,) = folder.glob("tmp.*")
        bindings = json.loads(definitions.read_text())["bindings"]
        wanted = {("federation", binding["source"]) for binding in bindings}
        # The import goes on in the background, and the bindings come last.
        until(lambda: wanted <= {(b["vhost"], b["source"]) for b in rabbit.api("GET", "bindings")})


def test_the_walkthrough_does_what_it_shows(terminals, rabbit, tmp_path):
    ours = {"localhost:5672": f"127.0.0.1:{rabbit.port}", "/home/you": str(tmp_path), "sudo ": ""}
    ours["Intel's X25519 kernel, with AVX-512 IFMA"] = describe_arithmetic()
    ours["you@laptop"] = current_user()

    def here(text):
        return re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], text)

    install, *blocks = BLOCK.findall(PAGE)
    assert "pip install" in install[2]
    for path, language, text in blocks:
        if path:
            (tmp_path / path).write_text(here(text))
            continue
        assert language == "console"
        for who, command, shown in COMMAND.findall(text):
            output = terminals[who].type(here(command), 3 if "Nothing is removed" in shown else 0)
            if "twinless run" in command:
                ours[RUN.search(shown)[0]] = RUN.search(output)[0]
            if "twinless init" in command:
                ours[KEY.search(shown)[0]] = KEY.search(output)[0]
            assert shows(here(shown), output), f"{who}$ {command}\n{output}"
            settle(command, tmp_path / who, rabbit)
    assert (tmp_path / "bank/out/latest/removed.csv").read_text().count("\n") == 3


def test_the_first_walkthroughs_configuration_still_works(rabbit, tmp_path):
    url = rabbit.url(rabbit.new_vhost())
    with Network(tmp_path, url) as network:
        bank, shop = network
        for me, peer, source, column in [
            (bank, shop, "customers.csv", "customer_id"),
            (shop, bank, "clients.csv", "client"),
        ]:
            text = FIRST_CONFIGURATION.format(
                me=me.name, peer=peer.name, key=peer.key.public, source=source, id=column
            )
            me.settings = tomllib.loads(text) | {"broker": url}
            (me.folder / "party.key").rename(me.folder / f"{me.name}.key")
        for path, language, text in BLOCK.findall(PAGE):
            if language == "csv":
                (tmp_path / path).write_text(text)
        network.start()
        client = Client(bank.write_config())
        assert client.run("customers", dry_run=True).removed == client.run("customers").removed == 2
    assert (shop.output("customers") / "removed.csv").read_text().count("\n") == 3
