"""A party's configuration, which is also its consent."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, SecretStr

from twinless.daemon.settings.addresses import split_address
from twinless.daemon.tables.spec import Settings, TableSpec
from twinless.protocol.crypto.identity import PublicKey
from twinless.protocol.errors import InputError, Reason
from twinless.protocol.methods.names import DEFAULT_GROUP, DEFAULT_METHOD, GroupName, MethodName
from twinless.protocol.parties import MAX_PARTIES, NAME_PATTERN

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
NAME_RULE = "up to 64 letters, digits, '-' and '_', starting with a letter or digit"
MOVE_TO_TOP = "move it to the top of the file, above the first [section]"


class Job(TableSpec):
    #: Not in a local run, whose plan nobody can approve and whose removals nobody can undo.
    keeps_journal: ClassVar[bool] = True

    parties: tuple[Name, ...] = Field(min_length=2, max_length=MAX_PARTIES)
    match: Literal["ordered", "unordered"]
    output: Path = Path("out")
    method: MethodName = DEFAULT_METHOD
    #: The classic method's prime.
    group: GroupName = DEFAULT_GROUP
    align: Literal["private", "open"] = "private"
    #: The party that starts the runs; by default the first of `parties`.
    leader: Name | None = None
    #: The largest share of this party's rows that the job's runs may newly name in 30 days.
    max_removed: float | None = Field(default=None, ge=0, le=1)
    #: The smallest share of this party's rows that the parties must have in common.
    min_common: float | None = Field(default=None, ge=0, le=1)
    #: Whether a person must approve each removal; by default, only where rows are deleted.
    approve: bool | None = None
    blank_rows: Literal["unique", "match"] = "unique"
    #: A file with the IDs of rows that never match.
    protect: Path | None = None
    #: Whether every party also writes its kept common rows, ordered by ID.
    aligned: bool = False

    @property
    def led_by(self) -> str:
        return self.leader or self.parties[0]

    @property
    def needs_approval(self) -> bool:
        return self.apply == "delete" if self.approve is None else self.approve

    def require_leader(self, me: str, name: str) -> None:
        if me != self.led_by:
            raise InputError(
                f"only {self.led_by}, the leader of {name}, starts its runs. Ask {self.led_by}, "
                f'or have every party write leader = "{me}" in the job.'
            )

    @property
    def identity(self) -> str:
        """The same for jobs that name the same file or table, which share a record of removals."""
        if not self.is_database:
            return f"{self.path.resolve()} {self.sheet or ''}"
        url, (schema, _, table) = urlsplit(self.source), (self.table or "").rpartition(".")
        if schema in ("public", "main", url.path.lstrip("/")):  # the default one
            schema = ""
        server = url.netloc.rpartition("@")[2].removesuffix(":5432").removesuffix(":3306")
        options = [it for it in parse_qsl(url.query) if it[0] in ("host", "port", "options")]
        return f"{server}{os.path.normpath(url.path)} {sorted(options)} {schema}.{table}"

    @property
    def deletes_from(self) -> str | None:
        """The database's name and the table. Not the host, which a failover may change."""
        return f"{urlsplit(self.source).path} {self.table}" if self.apply == "delete" else None


class Tls(Settings):
    """A private authority, and this party's certificate if the other side asks for one."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Limits(Settings):
    #: The most rows that a peer may declare; by default ten times this party's, or 100,000.
    peer_rows: int | None = Field(default=None, gt=0)
    #: The most runs of one job that this party joins in 24 hours.
    daily_runs: int = Field(default=50, gt=0)
    #: The most runs that this party leads at once; it follows twice as many for a peer.
    runs: int = Field(default=8, gt=0)
    #: The most requests that may wait for their turn.
    waiting: int = Field(default=1000, gt=0)


class Config(Settings):
    """Once loaded, every path is absolute and every ${VARIABLE} is filled in."""

    version: Literal[1] = 1
    name: Name
    key: Path
    state: Path = Path("state")
    broker: SecretStr
    control_broker: SecretStr | None = None
    tls: Tls = Tls()
    #: Each peer's public key, by name.
    peers: dict[Name, str] = Field(default_factory=dict)
    jobs: dict[Name, Job] = Field(default_factory=dict)
    #: Seconds for which a peer may be silent during a run, and before its first answer.
    patience: float = Field(default=300, gt=0, allow_inf_nan=False)
    greeting_patience: float = Field(default=20, gt=0, allow_inf_nan=False)
    #: Worker processes; by default one for each CPU that the daemon may use.
    workers: int | None = Field(default=None, gt=0)
    #: The address of this party's own Dask scheduler, which then does the batch work.
    cluster: str | None = None
    cluster_tls: Tls = Tls()
    #: "HOST:PORT" for /metrics and /health; off by default.
    monitor: str | None = None
    limits: Limits = Limits()
    #: The file, and its jobs as they were written when it was loaded.
    _loaded: tuple[Path, dict[str, Any]] | None = None

    def remember(self, path: Path, written: dict[str, Any]) -> None:
        self._loaded = path.absolute(), written.get("jobs", {})

    def require_unchanged(self, job: str) -> None:
        """A daemon must not act on a consent that its operator has since changed in the file."""
        if self._loaded is None:
            return
        path, jobs = self._loaded
        try:
            now = tomllib.loads(path.read_text(encoding="utf-8-sig"))["jobs"][job]
        except OSError:  # such as a secret that was mounted only for the start
            return
        except (ValueError, LookupError, TypeError):
            now = None
        if now != jobs[job]:
            raise InputError(
                f"the job {job} has changed in {path} since the daemon started. "
                "Restart the daemon.",
                Reason.BUSY,
            )

    def faults(self) -> Iterator[str]:
        """What is wrong beyond each setting's type, as "setting: cause; remedy"."""
        holders: dict[PublicKey, str] = {}
        for peer, text in self.peers.items():
            try:
                holder = holders.setdefault(PublicKey.parse(text), peer)
            except InputError as error:
                fault = f"this is no peer; {MOVE_TO_TOP}" if peer in Config.model_fields else error
                yield f"peers.{peer}: {fault}"
            else:
                if holder != peer:
                    yield f"peers.{peer}: {holder} has the same key; each party needs its own"
        for name, job in self.jobs.items():
            where = f"jobs.{name}.parties"
            if self.name not in job.parties:
                yield f"{where}: this party is not among them; add {self.name}"
            for party in job.parties:
                if job.parties.count(party) > 1:
                    yield f"{where}: {party} is listed twice; list each party once"
                if party != self.name and party not in self.peers:
                    yield f"{where}: {party} is not pinned; add its public key under [peers]"
            if job.led_by not in job.parties:
                yield f"jobs.{name}.leader: {job.led_by} is not among the parties; choose one"
            for bag, shared in job.shared_bags.items():
                if not re.fullmatch(NAME_PATTERN, bag):
                    yield f"jobs.{name}.shared_bags: peers see a bag's name, so give it {NAME_RULE}"
                for party in set(shared.peers) - (set(job.parties) - {self.name}):
                    yield (
                        f"jobs.{name}.shared_bags.{bag}.with: {party} is not another party of "
                        "the job; list the peers that fill this bag too"
                    )
            for fault in job.lone_bags([party for party in job.parties if party != self.name]):
                yield f"jobs.{name}.{fault}"
        for where, tls in (("tls", self.tls), ("cluster_tls", self.cluster_tls)):
            if tls.key and not tls.cert:
                yield f"{where}.key: there is no certificate for this key; set {where}.cert too"
        try:
            if self.monitor is not None:
                split_address(self.monitor)
        except InputError as error:
            yield f"monitor: {error}"
