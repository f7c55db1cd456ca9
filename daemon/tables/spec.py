"""The settings that say where a table is and how its values are read. Light to import."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_COLUMNS = 4096
MAX_CELL_BYTES = 2**20
#: Joins the parts of an ID made of several columns, wherever it is one text.
ID_JOINER = "\x1f"


class Settings(BaseModel):
    """Part of the configuration. An unknown setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class DateCleaning(Settings):
    #: A strftime format, such as "%d/%m/%Y".
    date: str


class NumberCleaning(Settings):
    #: The decimal mark, which settles what 1,234 and 1.234 mean.
    number: Literal[".", ","]


class Greatest(Settings):
    greatest: str


class Least(Settings):
    least: str


#: "text" is the default: trimmed and in Unicode NFC. "none" compares the cell as it stands.
Cleaning = (
    Literal["text", "none", "case", "digits", "number", "date"] | DateCleaning | NumberCleaning
)
Keep = Literal["first", "last"] | Greatest | Least


class SharedBag(Settings):
    """A bag that other parties fill too."""

    columns: tuple[str, ...]
    peers: tuple[str, ...] = Field(alias="with", min_length=1)


class TableSpec(Settings):
    #: A file's absolute path, or a database URL (which may hold a password).
    source: str = Field(repr=False)
    table: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    id: str | tuple[str, ...]
    columns: tuple[str, ...] | None = None
    match: Literal["ordered", "unordered"] = "ordered"
    bags: dict[str, tuple[str, ...]] = {}
    shared_bags: dict[str, SharedBag] = {}
    clean: dict[str, Cleaning] = {}
    keep: Keep = "first"
    apply: Literal["files", "delete"] = "files"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("not an encoding; try utf-8, utf-16, cp1252 or gb18030") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", "\\t"):
            return "\t"
        if separator is None or (
            len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
        ):
            return separator
        raise ValueError('give one ASCII character, such as ";", or "tab"')

    @model_validator(mode="after")
    def _files_stay(self) -> Self:
        if self.apply == "delete" and not self.is_database:
            raise ValueError(
                '`apply = "delete"` is for databases: a source file is never changed; '
                "take the setting out, and use the `kept` file"
            )
        return self

    @model_validator(mode="after")
    def _coherent_columns(self) -> Self:
        lists = {"id": self.id_columns, "columns": self.columns}
        lists |= self.bag_settings
        for setting, columns in lists.items():
            if columns is not None and not (columns and all(map(fold_name, columns))):
                raise ValueError(f"`{setting}` must name at least one column, and no blank one")
        for setting, columns in self.bag_settings.items():
            if len(kinds := self._kinds(columns)) > 1:
                raise ValueError(
                    f"the columns of `{setting}` are cleaned differently "
                    f"({'; '.join(sorted(kinds))}), so a value would not match itself in another "
                    "of them; give them all the same `clean`"
                )
        return self

    @property
    def is_database(self) -> bool:
        return "://" in self.source

    @property
    def path(self) -> Path:
        return Path(self.source)

    @property
    def id_columns(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id

    @property
    def bag_settings(self) -> dict[str, tuple[str, ...]]:
        """The columns of every bag, by the name of its setting."""
        return {f"bags.{name}": columns for name, columns in self.bags.items()} | {
            f"shared_bags.{name}": bag.columns for name, bag in self.shared_bags.items()
        }

    def bag_cleaning(self, name: str | None) -> str:
        """The cleaning of a shared bag, or of all compared columns, as parties compare it.

        It names the kinds in order. Date formats, decimal marks and phone regions are each
        party's own.
        """
        columns = self.columns if name is None else self.shared_bags[name].columns
        if columns is None:
            ids = set(map(fold_name, self.id_columns))
            columns = tuple(column for column in self.clean if fold_name(column) not in ids)
        return " and ".join(sorted(self._kinds(columns))) or "text"

    def lone_bags(self, peers: Sequence[str]) -> Iterator[str]:
        """A fault for each private bag of one column, which only a shared bag can have."""
        for name, columns in self.bags.items():
            if len(columns) == 1:
                key = name if re.fullmatch("[A-Za-z0-9_-]+", name) else _toml(name)
                yield (
                    f"bags.{name}: a bag in `bags` is private, so with one column it does nothing; "
                    f"to share it, write `shared_bags.{key} = {{ columns = {_toml(columns)}, "
                    f"with = {_toml(peers)} }}` in its place, naming only the peers that fill it "
                    "too, and ask them to do the same"
                )

    def _kinds(self, columns: Iterable[str]) -> set[str]:
        kinds = {fold_name(column): kind_of(cleaning) for column, cleaning in self.clean.items()}
        return {kinds.get(fold_name(column), "text") for column in columns}


def kind_of(cleaning: Cleaning) -> str:
    """A cleaning without its details."""
    if isinstance(cleaning, str):
        return cleaning
    return "date" if isinstance(cleaning, DateCleaning) else "number"


def _toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def fold_name(name: str) -> str:
    """A column's name as people mean it: " Customer ID" is customer_id."""
    return unicodedata.normalize("NFC", "_".join(name.split()).casefold())
