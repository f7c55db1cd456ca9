"""A private RabbitMQ on loopback.

Fixtures: `rabbit` is one broker for the whole session; `broker_url` is a fresh virtual host on it,
with every permission. A test may `kill` or `restart` the broker: it is brought back before the next
one.
"""

import base64
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
import warnings
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pika
import psutil
import pytest
import trustme

USER, PASSWORD = "admin", "admin-password"
#: The broker's certificate has this name beside "localhost".
WILDCARD = "*.shop.example"
CHECKOUT = Path(__file__).parents[2]


def find_server():
    """The start script. TWINLESS_RABBITMQ may name it, its folder, or an installation's prefix."""
    if chosen := os.environ.get("TWINLESS_RABBITMQ"):
        places = [
            Path(chosen),
            Path(chosen, "bin/rabbitmq-server"),
            Path(chosen, "rabbitmq-server"),
        ]
    else:
        # Debian's script on PATH switches to the system's user, so its real one comes first.
        places = [Path("/usr/lib/rabbitmq/bin/rabbitmq-server")]
        places += [
            Path(shutil.which("rabbitmq-server") or ""),
            CHECKOUT / ".tools/bin/rabbitmq-server",
        ]
    for place in places:
        if place.is_file():
            return place
    pytest.fail("RabbitMQ is missing. Run `make test`, or set TWINLESS_RABBITMQ.", pytrace=False)


def free_ports(count):
    """Ports below the range for outgoing connections, which could take them during a restart."""
    with ExitStack() as held:
        ports = []
        while len(ports) < count:
            with suppress(OSError):
                port = 20000 + secrets.randbelow(12000)
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
        return ports


class Rabbit:
    """`definitions` are loaded at boot, as an operator would; `shovel` turns that plugin on.

    With `tls`, `tls_port` asks for a client certificate, and `tls_files` holds a party's [tls].
    """

    def __init__(self, definitions=None, tls=False, shovel=False):
        self.server = find_server()
        self.folder = Path(tempfile.mkdtemp(prefix="twinless-rabbit-"))
        self.port, self.tls_port, self._http, self._dist, self._epmd_port = free_ports(5)
        self.definitions = definitions or {}
        self._tls, self._shovel = tls, shovel
        self._loaded = []
        self._process = self._epmd = None
        self.tls_files = self._make_certificates() if tls else None

    def url(self, vhost, user=USER, password=PASSWORD, tls=False):
        place = f"localhost:{self.tls_port}" if tls else f"127.0.0.1:{self.port}"
        login = f"{user}:{quote(password, safe='')}"
        return f"amqp{'s' * tls}://{login}@{place}/{quote(vhost, safe='')}"

    @property
    def running(self):
        return self._process is not None

    def start(self, wait=True):
        self._configure()
        with (self.folder / "output").open("ab") as output:
            launch = {"env": self._environment(), "stdin": subprocess.DEVNULL, "cwd": self.folder}
            launch |= {"stdout": output, "stderr": output}
            if not self._epmd:
                epmd = shutil.which("epmd", path=launch["env"]["PATH"])
                self._epmd = subprocess.Popen([epmd, "-port", str(self._epmd_port)], **launch)
            self._process = psutil.Popen([self.server], **launch)
        return self.wait() if wait else self

    def wait(self):
        # The start script exits with 0 even when it fails, so only a login proves anything.
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self._process.poll() is None:
            with suppress(OSError, pika.exceptions.AMQPError):
                self.api("GET", "whoami")
                last_to_open = self.tls_port if self._tls else self.port
                socket.create_connection(("127.0.0.1", last_to_open)).close()
                with self.channel("/"):
                    return self
            time.sleep(0.1)
        output = (self.folder / "output").read_text(errors="replace")
        pytest.fail(f"RabbitMQ did not start:\n{output[-3000:]}", pytrace=False)

    def kill(self):
        """SIGKILL, as in a crash."""
        if not self._process:
            return
        family = [self._process]
        with suppress(psutil.NoSuchProcess):
            family += self._process.children(recursive=True)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    time.sleep(0.01)
        self._process.wait()
        self._process = None

    def restart(self, wipe=False):
        """Crash and come back; with `wipe`, with nothing but definitions and virtual hosts."""
        self.kill()
        if wipe:
            shutil.rmtree(self.folder / "data")
        self.start()

    def stop(self):
        self.kill()
        if self._epmd:
            self._epmd.kill()
            self._epmd.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def load(self, definitions):
        """Import definitions now, and again at every boot."""
        self._loaded.append(definitions)
        self.api("POST", "definitions", definitions)

    def new_vhost(self):
        """The name of an empty virtual host in which `USER` may do anything."""
        name = f"test-{secrets.token_hex(4)}"
        self.load({"vhosts": [{"name": name}], "permissions": [_everything(name)]})
        return name

    def admit(self, vhost):
        """Let `USER` do anything in a virtual host that definitions made."""
        self.load({"permissions": [_everything(vhost)]})

    def forget(self):
        """Remove the virtual hosts and users that `load` and `new_vhost` made."""
        loaded, self._loaded = self._loaded, []
        for section in ("vhosts", "users"):
            for name in {entry["name"] for part in loaded for entry in part.get(section, [])}:
                self.api("DELETE", f"{section}/{quote(name, safe='')}")

    def api(self, method, path, body=None):
        """Call the management API."""
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._http}/api/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Basic {login}", "Content-Type": "application/json"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def ctl(self, *arguments):
        """The output of `rabbitmqctl`."""
        command = [self.server.with_name("rabbitmqctl"), "--quiet", *arguments]
        return subprocess.check_output(command, env=self._environment(), text=True, timeout=60)

    @contextmanager
    def alarm(self):
        """A memory alarm, which blocks every connection that publishes."""
        self.ctl("set_vm_memory_high_watermark", "absolute", "1")
        try:
            yield
        finally:
            self.ctl("set_vm_memory_high_watermark", "0.4")

    def channel(self, vhost, user=USER, password=PASSWORD):
        return open_channel(self.url(vhost, user, password))

    def _make_certificates(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        for name, subjects in (("server", ["localhost", WILDCARD]), ("client", ["party.example"])):
            issued = authority.issue_cert(*subjects)
            issued.cert_chain_pems[0].write_to_path(self.folder / f"{name}.pem")
            issued.private_key_pem.write_to_path(self.folder / f"{name}.key")
        files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
        return {setting: self.folder / name for setting, name in files.items()}

    def _configure(self):
        definitions = {
            "users": [{"name": USER, "password": PASSWORD, "tags": ["administrator"]}],
            "vhosts": [{"name": "/"}],
            "permissions": [_everything("/")],
        }
        for part in (self.definitions, *self._loaded):
            for section, entries in part.items():
                definitions.setdefault(section, []).extend(entries)
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "distribution.listener.interface": "127.0.0.1",
            "management.tcp.ip": "127.0.0.1",
            "management.tcp.port": self._http,
            "management_agent.disable_metrics_collector": "true",
            "load_definitions": self.folder / "definitions.json",
            "log.console": "true",
            "log.file": "false",
        }
        if self._tls:
            settings |= {
                "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
                "ssl_options.cacertfile": self.folder / "ca.pem",
                "ssl_options.certfile": self.folder / "server.pem",
                "ssl_options.keyfile": self.folder / "server.key",
                "ssl_options.verify": "verify_peer",
                "ssl_options.fail_if_no_peer_cert": "true",
            }
        files = {
            "definitions.json": json.dumps(definitions),
            "rabbitmq.conf": "".join(f"{key} = {value}\n" for key, value in settings.items()),
            "plugins": f"[rabbitmq_management{',rabbitmq_shovel' * self._shovel}].",
            "env.conf": "",
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def _environment(self):
        return {
            "PATH": f"{self.server.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": f"rabbit{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._dist),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "env.conf"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
            "RABBITMQ_PID_FILE": str(self.folder / "pid"),
            # Idle schedulers would otherwise spin, on cores that the daemons need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }


def _everything(vhost):
    return {"user": USER, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"}


@contextmanager
def open_channel(url):
    """A confirming `pika` channel, on a connection of its own."""
    # Unlike its successor, this kind of connection can wait for a confirm.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        connection = pika.BlockingConnection(pika.URLParameters(url))
    with connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


@pytest.fixture(scope="session")
def rabbit():
    broker = Rabbit(tls=True, shovel=True)
    try:
        yield broker.start()
    finally:
        broker.stop()


@pytest.fixture
def broker_url(rabbit):
    yield rabbit.url(rabbit.new_vhost())
    if not rabbit.running:
        rabbit.start()
    rabbit.forget()
