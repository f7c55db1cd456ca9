"""Makes each party's configuration for a local run."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, TypedDict

from twinless.daemon.settings.config import Config, Job, Limits
from twinless.daemon.tables.spec import SharedBag, TableSpec
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError
from twinless.protocol.methods.names import MethodName

JOB = "local"


class JobOptions(TypedDict, total=False):
    """The settings of a job that a local run gives to every party."""

    max_removed: float | None
    min_common: float | None
    blank_rows: Literal["unique", "match"]
    aligned: bool
    method: MethodName
    align: Literal["private", "open"]


class LocalJob(Job):
    keeps_journal: ClassVar[bool] = False


def configs_for(
    tables: Mapping[str, TableSpec],
    keys: Mapping[str, SecretKey],
    scratch: Path,
    match: str,
    protect: Path | None,
    options: JobOptions,
) -> dict[str, Config]:
    """Not validated: a party here has a file's name, which need not suit a queue.

    One person holds all the tables, so no party limits another or waits for an approval.
    """
    shared: dict[str, Any] = {"match": match, "parties": tuple(tables)}
    shared |= {"approve": False, "max_removed": 1}
    shared |= {name: value for name, value in options.items() if value is not None}
    configs: dict[str, Config] = {}
    for party, spec in (_share_bags(tables) if match == "ordered" else tables).items():
        own: dict[str, Any] = {
            "output": scratch / party / "out",
            "protect": None if configs else protect,
        }
        values: dict[str, Any] = {
            "state": scratch / party / "state",
            "peers": {peer: str(key.public) for peer, key in keys.items() if peer != party},
            "jobs": {JOB: LocalJob.model_construct(**dict(spec) | shared | own)},
            "limits": Limits(peer_rows=sys.maxsize),
        }
        configs[party] = Config.model_construct(name=party, **values)
    return configs


def _share_bags(tables: Mapping[str, TableSpec]) -> dict[str, TableSpec]:
    """A bag whose name several tables use spans them."""
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for party, spec in tables.items():
        for name in spec.bags:
            spellings[name.casefold()][party] = name
    specs = dict(tables)
    for names in (names for names in spellings.values() if len(names) > 1):
        for party, name in names.items():
            bags, peers = dict(specs[party].bags), [peer for peer in names if peer != party]
            bag = SharedBag.model_validate({"columns": bags.pop(name), "with": peers})
            update = {"bags": bags, "shared_bags": specs[party].shared_bags | {name: bag}}
            specs[party] = specs[party].model_copy(update=update)
        kinds = {specs[party].bag_cleaning(name): party for party, name in names.items()}
        if len(kinds) > 1:
            ways = ", ".join(f"as {kind} in {party}" for kind, party in kinds.items())
            raise InputError(
                f"the bag {name!r} is cleaned {ways}, so a value would not match itself. "
                "Clean all of its columns alike."
            )
    return specs
