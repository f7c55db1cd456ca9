"""Plays docker-compose.yml without Docker.

Each service is a local process. It has a folder for a root, in which only the volumes that it
mounts appear, and its host names and ports are moved to loopback.
"""

import graphlib
import os
import re
import socket
import subprocess
from contextlib import suppress

import yaml

from tests.support.network import TWINLESS, until
from tests.support.rabbit import CHECKOUT, Rabbit, free_ports

COMPOSE = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def stage(service):
    """The part of the Dockerfile that makes the service's image, one instruction a line."""
    text = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "")
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", text, re.M | re.S))
    return stages[SERVICES[service]["build"]["target"]]


def mounts(service):
    """{volume: where it is mounted}"""
    return dict(entry.split(":")[:2] for entry in SERVICES[service]["volumes"])


class Broker(Rabbit):
    """Boots from the file that the image holds, with no plugin and no user of the tests'."""

    root = None

    def _configure(self):
        super()._configure()
        (source,) = re.findall(
            r"^COPY \S+ (\S+) /etc/rabbitmq/rabbitmq.conf$", stage("broker"), re.M
        )
        text = (CHECKOUT / source).read_text().replace("= /", f"= {self.root}/")
        text = text.replace("0.0.0.0:5672", f"127.0.0.1:{self.port}")
        text += "distribution.listener.interface = 127.0.0.1\n"
        (self.folder / "rabbitmq.conf").write_text(text)
        (self.folder / "plugins").write_text("[].")

    def listens(self):
        assert self._process.poll() is None, (self.folder / "output").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def tool(self, program, *words):
        words = [word.replace("5672", str(self.port)) for word in words]
        command = [self.server.with_name(program), *words]
        return subprocess.run(command, env=self._environment(), capture_output=True, text=True)


class Project:
    def __init__(self, folder):
        self.folder, self.broker, self.daemons = folder, Broker(), {}
        self._monitors = dict(zip(SERVICES, free_ports(len(SERVICES)), strict=True))
        self.broker.root = folder / "broker"
        for volume in COMPOSE["volumes"]:
            self.volume(volume).mkdir(parents=True)
        for service in SERVICES:
            for volume, target in mounts(service).items():
                place = self._place(service, target)
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(self.volume(volume))

    def volume(self, name):
        return self.folder / "volumes" / name

    def up(self):
        """Start every service that has no profile, each after those that it depends on."""
        needs = {n: s.get("depends_on", {}) for n, s in SERVICES.items() if "profiles" not in s}
        order = graphlib.TopologicalSorter(needs)
        order.prepare()
        while ready := order.get_ready():
            for service in ready:
                self._start(service)
            for service in ready:
                if "healthcheck" in SERVICES[service]:
                    self.wait_until_healthy(service)
            order.done(*ready)

    def down(self):
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()
        self.broker.stop()

    def run(self, service, *words):
        """The service's own command, or another of twinless's in its container."""
        launch = self._launch(service, words or SERVICES[service]["command"])
        return subprocess.run(**launch, capture_output=True, text=True, timeout=200)

    def health(self, service):
        form, program, *words = SERVICES[service]["healthcheck"]["test"]
        assert form == "CMD"
        if service == "broker":
            return self.broker.tool(program, *words)
        assert program == "twinless"
        return self.run(service, *words)

    def wait_until_healthy(self, service):
        # A health check is a process, so it is not worth asking before the service can answer.
        until(self.broker.listens if service == "broker" else lambda: self._serves(service))
        until(lambda: self.health(service).returncode == 0)

    def _serves(self, service):
        log = (self.folder / f"{service}.log").read_text()
        assert self.daemons[service].poll() is None, log
        return '"serving"' in log

    def _start(self, service):
        if service == "broker":
            self.broker.start(wait=False)
        elif "healthcheck" in SERVICES[service]:
            with (self.folder / f"{service}.log").open("w") as log:
                launch = self._launch(service, SERVICES[service]["command"])
                self.daemons[service] = subprocess.Popen(**launch, stderr=log)
        else:
            done = self.run(service)
            assert done.returncode == 0, done.stderr

    def _place(self, service, path):
        return self.folder / service / path.lstrip("/")

    def _launch(self, service, words):
        assert 'ENTRYPOINT ["twinless"]' in stage(service)
        settings = SERVICES[service]
        addresses = {
            "broker:5672": f"127.0.0.1:{self.broker.port}",
            "127.0.0.1:9464": f"127.0.0.1:{self._monitors[service]}",
        }
        environment = {name: addresses[value] for name, value in settings["environment"].items()}
        return {
            "args": TWINLESS + [self._place(service, w) if w[0] == "/" else w for w in words],
            "cwd": self._place(service, settings.get("working_dir", "/")),
            "env": environment | {"PATH": os.defpath},
            "umask": 0o077,
        }
