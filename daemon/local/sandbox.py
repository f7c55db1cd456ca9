"""A test network of three parties on made-up data, whose right answer is known beforehand."""

import csv
import json
import math
import random
import secrets
from collections.abc import Sequence
from pathlib import Path

from twinless.daemon.broker.definitions import DEFAULT_VHOST, password_variable, shared_definitions
from twinless.daemon.disk import write_whole
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import TwinlessError

#: Each column has so few values that, to any one party, nearly every row looks like a duplicate.
COLUMNS: dict[str, dict[str, Sequence[int | str]]] = {
    "bank": {"born": range(1950, 2000), "account": ("savings", "current", "mortgage")},
    "shop": {"town": ("Hamburg", "Lyon", "Porto", "Turin"), "visits": range(1, 13)},
    "clinic": {"blood": ("A", "B", "AB", "O"), "ward": ("north", "south", "east")},
}
LEADER, APPROVER, JOB = "bank", "clinic", "customers"
PEOPLE, REPEATS, MISSING = 2700, 300, 40

_CONFIG = """\
# Written afresh by each `twinless sandbox prepare`.
name = "{party}"
key = "{party}.key"
broker = "amqp://{party}:{password}@${{BROKER}}/{vhost}"
monitor = "${{MONITOR}}"
workers = 1

[peers]
{peers}

[jobs.{job}]
parties = {parties}
match = "ordered"
source = "{job}.csv"
id = "id"
max_removed = 0.2
approve = {approve}
"""


class Sample:
    """Distinct people, some of them entered again under other IDs. It is the same every time."""

    def __init__(self) -> None:
        draw = random.Random(0)
        choices = [values for columns in COLUMNS.values() for values in columns.values()]
        people = draw.sample(range(math.prod(map(len, choices))), PEOPLE)
        people += draw.choices(people, k=REPEATS)
        #: A person is a number whose digits pick the cells, so only equal people have equal rows.
        self._people = {f"cust-{n:04}": person for n, person in enumerate(people, start=1)}
        #: Each party lacks a few rows, and has an order of its own.
        self.ids = {p: draw.sample(list(self._people), len(people) - MISSING) for p in COLUMNS}

    def csv(self, party: str) -> str:
        lines = [["id", *COLUMNS[party]]]
        lines += [[row, *self._cells(self._people[row])[party]] for row in self.ids[party]]
        return "".join(",".join(line) + "\n" for line in lines)

    def duplicates(self) -> set[str]:
        """Of each person's common rows, all but the first in the leader's order."""
        common = set.intersection(*map(set, self.ids.values()))
        first = {self._people[row]: row for row in reversed(self.ids[LEADER]) if row in common}
        return common - set(first.values())

    @staticmethod
    def _cells(person: int) -> dict[str, list[str]]:
        cells: dict[str, list[str]] = {party: [] for party in COLUMNS}
        for party, columns in COLUMNS.items():
            for values in columns.values():
                person, digit = divmod(person, len(values))
                cells[party].append(str(values[digit]))
        return cells


def prepare(root: Path) -> dict[str, str]:
    """Fill a folder for each party and one for the broker, and return the public keys.

    Keys, passwords and tables that exist are kept. All that derives from them is written again.
    """
    sample = Sample()
    keys, passwords = {}, {}
    for party in COLUMNS:
        folder = root / party
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        secret = _keep(folder / f"{party}.key", SecretKey.generate().reveal() + "\n")
        keys[party] = str(SecretKey.parse(secret).public)
        passwords[party] = _keep(folder / "broker.password", secrets.token_hex(32))
        _keep(folder / f"{JOB}.csv", sample.csv(party))
    for party in COLUMNS:
        config = _CONFIG.format(
            party=party,
            password=passwords[party],
            vhost=DEFAULT_VHOST,
            peers="\n".join(f'{peer} = "{key}"' for peer, key in keys.items() if peer != party),
            job=JOB,
            approve=json.dumps(party == APPROVER),
            parties=json.dumps(list(COLUMNS)),
        )
        _write(root / party / "twinless.toml", config)
    variables = {password_variable(party): password for party, password in passwords.items()}
    definitions = json.dumps(shared_definitions(list(COLUMNS), variables), indent=2)
    # RabbitMQ reads this as another user. It holds only salted hashes of long random passwords.
    (root / "broker").mkdir(exist_ok=True)
    (root / "broker").chmod(0o755)
    _write(root / "broker" / "definitions.json", definitions, 0o644)
    return keys


def verify(root: Path, run: str) -> int:
    """The number of rows removed. Raises unless every party's outputs are exactly right.

    The duplicates in the approver's plan must not be removed yet.
    """
    sample, plan = Sample(), root / APPROVER / "out" / run / "plan.csv"
    duplicates = sample.duplicates() - set(_ids(plan) if plan.exists() else ())
    for party, ids in sample.ids.items():
        for name, removed in (("removed.csv", True), ("kept.csv", False)):
            path = root / party / "out" / run / name
            expected = [row for row in ids if (row in duplicates) == removed]
            if (found := _ids(path)) != expected:
                raise TwinlessError(
                    f"{path} has {len(found):,} rows, which are not the {len(expected):,} of the "
                    f"known answer. If you changed a {JOB}.csv, delete it and prepare again; "
                    "if not, please report this."
                )
    return len(duplicates)


def _ids(path: Path) -> list[str]:
    return [row["id"] for row in csv.DictReader(path.read_text().splitlines())]


def _keep(path: Path, text: str) -> str:
    """What the file holds, which is `text` if it is new."""
    if not path.exists():
        _write(path, text)
    return path.read_text()


def _write(path: Path, text: str, mode: int = 0o600) -> None:
    write_whole(path, text.encode())
    path.chmod(mode)
