"""A party's configuration, which is also its consent."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from twinless.daemon.tables.spec import Settings, TableSpec
from twinless.protocol.cast import MAX_PARTIES, NAME_PATTERN

Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Job(TableSpec):
    parties: tuple[Name, ...] = Field(min_length=2, max_length=MAX_PARTIES)
    match: Literal["ordered", "unordered"]
    output: Path = Path("out")
    method: Literal["oblivious", "classic"] = "oblivious"
    #: The classic method's prime.
    group: Literal["ffdhe3072", "ffdhe2048"] = "ffdhe3072"
    align: Literal["private", "open"] = "private"
    #: The largest share of this party's rows that one run may remove.
    max_removed: float | None = Field(default=None, ge=0, le=1)


class Tls(Settings):
    """A private authority, and this party's certificate if the other side asks for one."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Limits(Settings):
    #: The most rows that a peer may declare.
    peer_rows: int = Field(default=100_000_000, gt=0)
    #: The most runs that this party leads at once, and that it follows for any one peer.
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
    peers: dict[Name, str] = {}
    jobs: dict[Name, Job] = {}
    #: Seconds for which a peer may be silent during a run, and before its first answer.
    patience: float = Field(default=300, gt=0)
    greeting_patience: float = Field(default=20, gt=0)
    #: Worker processes; by default one for each CPU that the daemon may use.
    workers: int | None = Field(default=None, gt=0)
    #: The address of this party's own Dask scheduler, which then does the batch work.
    cluster: str | None = None
    cluster_tls: Tls = Tls()
    #: "HOST:PORT" for /metrics and /health; off by default.
    monitor: str | None = None
    limits: Limits = Limits()
