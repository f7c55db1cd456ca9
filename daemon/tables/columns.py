"""Which column of a table each setting means."""

from __future__ import annotations

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from twinless.daemon.tables.spec import (
    MAX_COLUMNS,
    UNORDERED,
    Cleaning,
    Greatest,
    Least,
    TableSpec,
    fold_name,
    kind_of,
)
from twinless.protocol.errors import InputError

#: What pandas and R call row numbers that they once saved without a heading.
_UNNAMED = re.compile(r"|unnamed:_\d+(\.\d+)?|\.\.\.\d+")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Layout:
    """A job's settings, resolved against one table's header. Columns go by their `names`."""

    #: One for each column: its heading, or "HEADING (column 3)" if that alone will not do.
    names: tuple[str, ...]
    ids: tuple[str, ...]
    compared: tuple[str, ...]
    bags: Mapping[str, tuple[str, ...]]
    shared_bags: Mapping[str, tuple[str, ...]]
    #: Only the columns for which the job sets one.
    cleanings: Mapping[str, Cleaning]
    #: The column of a `greatest` or `least` keep rule.
    ranked: str | None
    #: The unnamed columns that are not compared, as long as they hold row numbers.
    numbering: tuple[str, ...]

    @property
    def used(self) -> tuple[str, ...]:
        """Every column whose values matter, the IDs first."""
        ranked = () if self.ranked is None else (self.ranked,)
        return tuple(dict.fromkeys(self.ids + self.compared + ranked))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"the table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Leave out those that are not compared."
        )


def resolve(
    spec: TableSpec, header: Sequence[str], typed: Collection[tuple[str, str | None]] = ()
) -> Layout:
    """Find the columns that `spec` names in `header`, or raise `InputError`.

    `typed` pairs a heading with "number" or "date" if its cells are real numbers or dates that
    come as their one text, and so are not in the format that the job gives.
    """
    check_width(len(header))
    finder = _Finder(header)
    ids = finder.all("id", spec.id_columns)
    numbering: tuple[str, ...] = ()
    if spec.columns is None:
        numbering = finder.numbering(ids)
        compared = finder.all_but(ids + numbering)
    else:
        compared = finder.all("columns", spec.columns)
        if set(ids) <= set(compared):
            raise InputError(
                "`columns` includes the ID, so no two rows could match. Take it out of `columns`."
            )
    in_bags = {setting: finder.all(setting, names) for setting, names in spec.bag_settings.items()}
    free = set(compared)
    for setting, columns in in_bags.items():
        for column in columns:
            if column not in free:
                why = "is in another bag too" if column in compared else "is not compared"
                raise InputError(
                    f"column {column!r} of `{setting}` {why}. "
                    "A bag takes columns from `columns`, and a column goes in one bag at most."
                )
            free.remove(column)
    cleanings = dict(zip(finder.all("clean", list(spec.clean)), spec.clean.values(), strict=True))
    if spec.match == "unordered":
        as_named = dict(zip(cleanings, spec.clean, strict=True))
        if fault := spec.unlike_cleaning(UNORDERED, (as_named.get(it, it) for it in compared)):
            raise InputError(f"{fault}.")
    for heading, name in zip(header, finder.names, strict=True):
        steps = cleanings.pop(name, ())
        if needed := tuple(step for step in steps if (heading, kind_of(step)) not in typed):
            cleanings[name] = needed
    ranked = None
    match spec.keep:
        case Greatest(greatest=column) | Least(least=column):
            ranked = finder.one("keep", column)
    bags = {name: in_bags[f"bags.{name}"] for name in spec.bags}
    shared_bags = {name: in_bags[f"shared_bags.{name}"] for name in spec.shared_bags}
    return Layout(finder.names, ids, compared, bags, shared_bags, cleanings, ranked, numbering)


class _Finder:
    def __init__(self, header: Sequence[str]) -> None:
        self.headings = [heading.strip() for heading in header]
        self.names = _distinct_names(self.headings)
        self.folded: dict[str, list[str]] = defaultdict(list)
        for heading, name in zip(self.headings, self.names, strict=True):
            for spelling in {fold_name(heading), fold_name(name)}:
                self.folded[spelling].append(name)

    def one(self, setting: str, wanted: str) -> str:
        found = self.folded.get(fold_name(wanted), [])
        if wanted in found:
            return wanted
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"`{setting}` names {wanted!r}, which may mean any of {_listed(found)}. "
                "Write one of these, or rename the columns."
            )
        near = difflib.get_close_matches(fold_name(wanted), self.folded, n=1)
        hint = (
            f"Did you mean {self.folded[near[0]][0]!r}?"
            if near
            else f"Choose from {_listed(self.names)}."
        )
        raise InputError(f"there is no column {wanted!r}, which `{setting}` names. {hint}")

    def all(self, setting: str, wanted: Sequence[str]) -> tuple[str, ...]:
        found = tuple(self.one(setting, column) for column in wanted)
        for name, count in Counter(found).items():
            if count > 1:
                raise InputError(f"`{setting}` names column {name!r} twice. Name it once.")
        return found

    def numbering(self, ids: Sequence[str]) -> tuple[str, ...]:
        """The columns whose place and heading are those of saved row numbers."""
        found = []
        leading = True
        for heading, name in zip(self.headings, self.names, strict=True):
            leading = leading and bool(_UNNAMED.fullmatch(fold_name(heading)))
            if (leading or _PANDAS_INDEX.fullmatch(heading)) and name not in ids:
                found.append(name)
        return tuple(found)

    def all_but(self, others: Collection[str]) -> tuple[str, ...]:
        named = zip(self.names, self.headings, strict=True)
        chosen = {name: heading for name, heading in named if name not in others}
        if not any(chosen.values()):
            raise InputError(
                "the table has no named column besides the ID, so there is nothing to compare. "
                "Check that it is the right table and, for a text file, its `separator`."
            )
        return tuple(chosen)


def _distinct_names(headings: Sequence[str]) -> tuple[str, ...]:
    counts = Counter(headings)
    names = []
    for number, name in enumerate(headings, 1):
        # Polars would take "*" and "^…$" for patterns.
        if counts[name] > 1 or name in ("", "*") or (name[0], name[-1]) == ("^", "$"):
            name = f"{name} (column {number})" if name else f"column {number}"
            while name in counts:
                name += "'"
        names.append(name)
    return tuple(names)


def _listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (", …" if len(names) > most else "")
