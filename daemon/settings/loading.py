"""Reads a party's configuration file and its key."""

import os
import re
import stat
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from twinless.daemon.settings.addresses import split_url
from twinless.daemon.settings.config import Config, Job, Tls
from twinless.daemon.settings.validation import did_you_mean, validate
from twinless.protocol.crypto.identity import PublicKey, SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.errors import InputError

#: What a command reaches: the peers' broker, the broker that takes requests, the jobs' sources.
Need = Literal["peers", "control", "sources"]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_URL = re.compile(r"(?P<scheme>[\w+]+)://(?:[^/]*@)?(?P<host>[^/?]*)")
_RELATIVE_SQLITE = re.compile(r"^(sqlite(?:\+\w+)?:///)(?!/|file:|:memory:|$)")


def load_config(
    path: Path, needs: Collection[Need] = ("peers", "control", "sources"), job: str | None = None
) -> Config:
    """A ${VARIABLE} may be unset only in a broker or a source that the caller does not need.

    With `job`, the only source needed is that job's.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(
            f"there is no configuration at {path}. "
            "Name it with --config, or make one with `twinless init NAME`."
        ) from None
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        written = tomllib.loads(text)
        config = _anchor(_parse(written, needs, job), path.absolute().parent)
    except tomllib.TOMLDecodeError as error:
        twice = re.search("twice|overwrite", str(error))
        remedy = " A section or setting may stand only once; keep one." if twice else ""
        raise InputError(f"{path} is not valid TOML: {error}.{remedy}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    config.remember(path, written)
    return config


def load_key(config: Config) -> SecretKey:
    path = config.key
    try:
        text, status = path.read_text(errors="replace"), path.stat()
    except OSError as error:
        raise InputError(
            f"cannot read the key {path}: {error.strerror}. "
            "Set `key` to the file that `twinless init` wrote."
        ) from None
    try:
        key = SecretKey.parse(text)
    except InputError as error:
        raise InputError(f"{path} is {error}. Set `key` to that file.") from None
    # A service manager hands a secret over through the group of a file that it owns itself.
    strangers = stat.S_IRWXO | (stat.S_IRWXG if status.st_uid == os.geteuid() else 0)
    if status.st_mode & strangers:
        raise InputError(f"other users can read or change the key. Run `chmod 600 {path}`.")
    for peer, pinned in config.peers.items():
        if PublicKey.parse(pinned) == key.public:
            raise InputError(
                f"peers.{peer} is this party's own public key. Ask {peer} for the one it printed."
            )
    return key


def keyring_for(config: Config, key: SecretKey) -> Keyring:
    peers = {name: PublicKey.parse(text) for name, text in config.peers.items()}
    return Keyring(config.name, key, peers)


def find_job(config: Config, name: str) -> Job:
    if name not in config.jobs:
        known = f"the jobs are {', '.join(config.jobs)}." if config.jobs else "add a [jobs.NAME]."
        advice = did_you_mean(name, config.jobs) or known
        raise InputError(f"the configuration has no job {name}; {advice}")
    return config.jobs[name]


def _parse(settings: dict[str, Any], needs: Collection[Need], job: str | None) -> Config:
    brokers = {"broker"} if "peers" in needs else set()
    if "control" in needs:
        brokers.add("control_broker" if "control_broker" in settings else "broker")

    def fill(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {name: fill(item, (*path, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [fill(item, path) for item in value]
        if not isinstance(value, str):
            return value
        if path[0] in ("broker", "control_broker"):
            return _fill(value, path[0], needed=path[0] in brokers)
        if path[0] == "jobs" and path[2:] == ("source",):
            needed = "sources" in needs and job in (None, path[1])
            return _fill(value, ".".join(path), needed)
        return _fill(value, ".".join(path), needed=True)

    settings = fill(settings, ())
    if type(settings.get("monitor")) is int:
        settings["monitor"] = str(settings["monitor"])
    config = validate(Config, settings)
    # One list of every party's key can then serve a whole federation.
    peers = {name: key for name, key in config.peers.items() if name != config.name}
    config = config.model_copy(update={"peers": peers})
    if fault := next(config.faults(), None):
        raise InputError(fault)
    for name in sorted(brokers):
        split_url(settings[name], name)
    return config


def _fill(text: str, setting: str, needed: bool) -> str:
    url = _URL.match(text)

    def value(found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if escaped:
            return found[0][1:]
        if name not in os.environ:
            if needed:
                raise InputError(f"{setting}: the environment variable {name} is not set; set it")
            return found[0]
        if url is None or url.start("host") <= found.start() < url.end("host"):
            return os.environ[name]
        if url["scheme"].startswith("sqlite"):
            return _quote_path(os.environ[name])
        return quote(os.environb[name.encode()], safe="")

    return _VARIABLE.sub(value, text)


def _quote_path(path: str) -> str:
    return path.replace("%", "%25").replace("?", "%3F")


def _require_own_outputs(jobs: dict[str, Job]) -> None:
    owners: dict[Path, str] = {}
    for name, job in jobs.items():
        if (owner := owners.setdefault(job.output.resolve(), name)) != name:
            raise InputError(
                f"jobs.{name}.output: {owner} writes there too, so each would replace the other's "
                f'`latest`; under [jobs.{name}] write output = "out-{name}"'
            )


def _anchor(config: Config, folder: Path) -> Config:
    """Make every path absolute."""

    def place(path: Path) -> Path:
        return folder / os.path.expanduser(path)  # noqa: PTH111 (Path's raises on "~draft.csv")

    def place_tls(tls: Tls) -> Tls:
        return tls.model_copy(update={name: place(path) for name, path in tls if path})

    def place_job(job: Job) -> Job:
        if job.is_database:
            prefix = _quote_path(str(folder))
            source = _RELATIVE_SQLITE.sub(lambda found: f"{found[1]}{prefix}/", job.source)
        else:
            source = str(place(job.path))
        paths = {"output": place(job.output), "protect": job.protect and place(job.protect)}
        return job.model_copy(update={"source": source, **paths})

    jobs = {name: place_job(job) for name, job in config.jobs.items()}
    _require_own_outputs(jobs)
    return config.model_copy(
        update={
            "key": place(config.key),
            "state": place(config.state),
            "tls": place_tls(config.tls),
            "cluster_tls": place_tls(config.cluster_tls),
            "jobs": jobs,
        }
    )
