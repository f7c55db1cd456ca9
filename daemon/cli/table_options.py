"""Turns the options of `twinless local` into each party's table settings."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from twinless.daemon.local.errors import check_file
from twinless.daemon.settings.validation import validate
from twinless.daemon.tables.spec import CleaningKind, TableSpec, fold_name
from twinless.protocol.errors import InputError

CLEANINGS = get_args(CleaningKind)


def table_specs(
    parties: Mapping[str, Path], options: Mapping[str, Sequence[str] | None], keep: str
) -> dict[str, TableSpec]:
    """`options` has each setting's values as typed: for all parties, or as "PARTY:value"."""
    specs: dict[str, TableSpec] = {}
    choosers = []
    for party, file in parties.items():
        check_file(file)  # before its header is read
        aimed = {name: _aim(values or [], party, parties) for name, values in options.items()}
        settings: dict[str, Any] = {"source": str(file.absolute())}
        for name in ("id", "encoding", "separator", "quote", "footer", "sheet"):
            shared, own = aimed[name]
            if own or shared:
                settings[name] = _value(name, own or shared)
        if "id" not in settings:
            raise InputError(f"{file} has no ID column. Add --id {party}:COLUMN.")
        choosers.append(chooser := _Chooser(validate(TableSpec, settings)))
        settings |= _column_settings(aimed, chooser.has)
        if settings.get("columns") == []:
            raise InputError(f"{file} has none of --columns. Add --columns {party}:COLUMN.")
        if not specs:
            settings["keep"] = _keep(keep)
        specs[party] = validate(TableSpec, settings)
    if nowhere := set.intersection(*(chooser.lacks for chooser in choosers)):
        raise InputError(f"no file has a column {min(nowhere)!r}. Check its spelling.")
    return specs


class _Chooser:
    """Tells which of the columns named for all files are in this one."""

    def __init__(self, spec: TableSpec) -> None:
        self._spec = spec
        self.lacks: set[str] = set()

    def has(self, column: str) -> bool:
        if fold_name(column) not in self._header:
            self.lacks.add(column)
        return column not in self.lacks

    @cached_property
    def _header(self) -> set[str]:
        from twinless.daemon.tables.opening import open_source
        from twinless.daemon.tables.snapshot import SnapshotSource

        with TemporaryDirectory(prefix="twinless-") as work:
            source = open_source(self._spec, "header", Path(work))
            assert isinstance(source, SnapshotSource)
            try:
                with closing(source.chunks()) as chunks:
                    first = next(chunks)
            except InputError as error:
                raise InputError(f"{source.label}: {error}") from None
        return {fold_name(name) for name in source.header or first.columns}


def _column_settings(
    aimed: Mapping[str, tuple[list[str], list[str]]], has: Callable[[str], bool]
) -> dict[str, Any]:
    shared, own = aimed["clean"]
    chains = {key: it for key, it in _chains(shared).items() if has(it[0])}
    for key, (column, kinds) in _chains(own).items():
        if key in chains and kinds.keys().isdisjoint({"text", "none"}):
            # Details such as a date's format are the party's own, and take the shared ones' place.
            kinds = {kind: it for kind, it in chains[key][1].items() if kind != "none"} | kinds
        chains[key] = column, kinds
    clean = {column: [*chain(*kinds.values())] for column, kinds in chains.values()}

    shared, own = aimed["empty"]
    empty = _names(*shared, *own)

    shared, own = aimed["bags"]
    bags: dict[str, list[str]] = {}
    here = [(name, list(filter(has, columns))) for name, columns in map(_bag, shared)]
    for name, columns in [*here, *map(_bag, own)]:
        if columns:
            bags.setdefault(name, []).extend(columns)

    shared, own = aimed["columns"]
    compared = [*filter(has, _names(*shared)), *_names(*own)] if shared or own else None
    return {"clean": clean, "empty": empty, "bags": bags, "columns": compared}


def _aim(
    values: Sequence[str], party: str, parties: Mapping[str, Path]
) -> tuple[list[str], list[str]]:
    """The values for every party, and those for this one. A file's name aims as its stem does."""
    targets = {name: name for name in parties}
    for name, file in parties.items():
        targets.setdefault(str(file), name)
        targets.setdefault(file.name, name)
    shared, own = [], []
    for value in values:
        prefixes = [target for target in targets if value.startswith(f"{target}:")]
        if not prefixes:
            shared.append(value)
        elif targets[prefix := max(prefixes, key=len)] == party:
            own.append(value[len(prefix) + 1 :])
    return shared, own


def _value(name: str, values: Sequence[str]) -> str | int | list[str]:
    if name == "id":
        names = _names(*values)
        return names[0] if len(names) == 1 else names
    if len(set(values)) > 1:
        if name == "footer" and not any(map(str.isdecimal, values)):
            return list(values)
        raise InputError(f"--{name} has two values for one file. Aim each with PARTY: before it.")
    return int(values[0]) if name == "footer" and values[0].isdecimal() else values[0]


def _names(*texts: str) -> list[str]:
    """Split as lines of CSV, so that a name with a comma can be quoted."""
    lines = csv.reader((" ".join(text.splitlines()) for text in texts), skipinitialspace=True)
    return [name for line in lines for name in line or [""]]


def _bag(text: str) -> tuple[str, list[str]]:
    name, _, columns = text.partition("=")
    if not (name and columns):
        raise InputError(f"--bag {text}: write NAME=COLUMN,COLUMN.")
    return name, _names(columns)


def _chains(texts: Sequence[str]) -> dict[str, tuple[str, dict[str, list[object]]]]:
    """Each column as it was first spelt, with its steps by kind and in order, by folded name."""
    chains: dict[str, tuple[str, dict[str, list[object]]]] = {}
    for column, step in map(_cleaning, texts):
        _, kinds = chains.setdefault(fold_name(column), (column, {}))
        kinds.setdefault(step if isinstance(step, str) else next(iter(step)), []).append(step)
    return chains


def _cleaning(text: str) -> tuple[str, str | dict[str, str]]:
    if detailed := re.fullmatch("(.+?)=(date|number|phone)=(.+)", text):
        return detailed[1], {detailed[2]: detailed[3]}
    column, _, kind = text.rpartition("=")
    if not column or kind not in CLEANINGS:
        kinds = f"{', '.join(CLEANINGS)}, number=MARK, date=FORMAT or phone=REGION"
        raise InputError(f"--clean {text}: write COLUMN=KIND, where KIND is {kinds}.")
    return column, kind


def _keep(text: str) -> str | dict[str, str]:
    rule, _, column = text.partition("=")
    if text in ("first", "last"):
        return text
    if rule not in ("greatest", "least") or not column:
        raise InputError(f"--keep {text}: write first, last, greatest=COLUMN or least=COLUMN.")
    return {rule: column}
