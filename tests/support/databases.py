"""Private PostgreSQL and MariaDB servers on loopback, and a fresh database for each test."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

PASSWORD = "private-test-password"
DRIVERS = {"postgresql": "psycopg", "mariadb": "pymysql", "sqlite": "pysqlite"}


def engine_for(url, **options):
    """A test's own way into a database, in which each statement commits unless told otherwise."""
    address = sa.make_url(url)
    address = address.set(drivername=f"{address.drivername}+{DRIVERS[address.drivername]}")
    options.setdefault("isolation_level", "AUTOCOMMIT")
    if address.drivername.startswith("mariadb"):
        options["connect_args"] = {"ssl_disabled": True}  # offering TLS takes longer than a query
    return sa.create_engine(address, poolclass=sa.NullPool, **options)


def execute(url, *statements):
    """Run statements as they are written, and give the rows of the last."""
    with engine_for(url).connect().execution_options(no_parameters=True) as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def _program(name, package):
    places = [
        *os.get_exec_path(),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        "/usr/sbin",
        Path(__file__).parents[2] / ".tools" / "bin",
    ]
    found = shutil.which(name, path=os.pathsep.join(map(str, places)))
    if found is None:
        pytest.fail(f"{name} is missing. Run `make test`, or install {package}.", pytrace=False)
    return found


def _folder(server):
    """In memory where there is room, since each test's database is hundreds of files."""
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2**32
    return tempfile.TemporaryDirectory(prefix=f"twinless-{server}-", dir=memory if roomy else None)


class _Server:
    """A folder, a port and an account for one server."""

    def __init__(self, folder, account=None):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self._log = self.folder / "log"
        self._options = {"cwd": folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if account is not None:
            os.chown(folder, account.pw_uid, account.pw_gid)
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self, *command):
        with self._log.open("a") as log:
            return subprocess.Popen(command, stdout=log, **self._options)

    def set_up(self, *command):
        if self.start(*command).wait():
            self._fail()

    @contextmanager
    def serving(self, url, stop, *command):
        process = self.start(*command)
        try:
            deadline = time.monotonic() + 120
            while not _answers(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    self._fail()
                time.sleep(0.1)
            yield url
        finally:
            process.send_signal(stop)
            process.wait()

    def _fail(self):
        pytest.fail(f"The database server did not start:\n{self._log.read_text()}", pytrace=False)


def _answers(url):
    try:
        return bool(execute(url, "SELECT 1"))
    except sa.exc.OperationalError:
        return False


@contextmanager
def postgresql_server():
    """Gives the URL of the server's administrative database."""
    initdb = Path(_program("initdb", "postgresql")).resolve()
    with _folder("postgresql") as folder:
        # PostgreSQL refuses to run as root.
        server = _Server(folder, pwd.getpwnam("nobody") if os.geteuid() == 0 else None)
        password = server.folder / "password"
        password.write_text(PASSWORD)
        password.chmod(0o644)
        server.set_up(
            *(initdb, f"--pgdata={server.data}", "--username=admin", f"--pwfile={password}"),
            *("--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync"),
        )
        with server.serving(
            f"postgresql://admin:{PASSWORD}@127.0.0.1:{server.port}/postgres",
            signal.SIGQUIT,
            *(initdb.with_name("postgres"), "-D", server.data, f"--port={server.port}"),
            *("--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"),
        ) as url:
            yield url


@contextmanager
def mariadb_server(*options):
    """Gives the URL of the server's administrative database."""
    with _folder("mariadb") as folder:
        server = _Server(folder)
        shared = ["--no-defaults", f"--datadir={server.data}", f"--tmpdir={folder}"]
        shared += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        shared += ["--debug-no-sync"] + (["--user=root"] if os.geteuid() == 0 else [])
        server.set_up(_program("mariadb-install-db", "mariadb-server"), *shared, "--skip-test-db")
        accounts = server.folder / "accounts.sql"
        accounts.write_text(
            f"CREATE USER admin@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO admin@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        with server.serving(
            f"mariadb://admin:{PASSWORD}@127.0.0.1:{server.port}/mysql",
            signal.SIGKILL,
            *(_program("mariadbd", "mariadb-server"), *shared, f"--init-file={accounts}"),
            *("--bind-address=127.0.0.1", f"--port={server.port}", "--skip-name-resolve"),
            *(f"--socket={folder}/socket", "--character-set-server=utf8mb4", *options),
        ) as url:
            yield url


def account(url, *grants):
    """The URL for a new account. It has the database's name, which "crm" stands for in `grants`."""
    name = url.rpartition("/")[2]
    secret = "PASSWORD" if url.startswith("postgresql") else "IDENTIFIED BY"
    statements = (f"GRANT {grant} TO {name}".replace("crm", name) for grant in grants)
    execute(url, f"CREATE USER {name} {secret} '{PASSWORD}'", *statements)
    return url.replace("admin", name, 1)


def fresh_database(server_url):
    name = f"test_{secrets.token_hex(6)}"
    execute(server_url, f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="session")
def postgresql():
    with postgresql_server() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as url:
        yield url


@pytest.fixture
def postgresql_url(postgresql):
    return fresh_database(postgresql)


@pytest.fixture
def mariadb_url(mariadb):
    return fresh_database(mariadb)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def database_url(request):
    """An empty database of each kind in turn."""
    return request.getfixturevalue(f"{request.param}_url")
