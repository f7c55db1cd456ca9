"""The settings that say where a table is and how its values are read. Light to import."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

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


class Greatest(Settings):
    greatest: str


class Least(Settings):
    least: str


#: "text" is the default: trimmed and in Unicode NFC. "none" compares the cell as it stands.
Cleaning = Literal["text", "none", "case", "digits", "number", "date"] | DateCleaning
Keep = Literal["first", "last"] | Greatest | Least


class TableSpec(Settings):
    #: A file's absolute path, or a database URL (which may hold a password).
    source: str = Field(repr=False)
    table: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    id: str | tuple[str, ...]
    columns: tuple[str, ...] | None = None
    bags: dict[str, tuple[str, ...]] = {}
    clean: dict[str, Cleaning] = {}
    keep: Keep = "first"
    apply: Literal["files", "delete"] = "files"

    @property
    def is_database(self) -> bool:
        return "://" in self.source

    @property
    def path(self) -> Path:
        return Path(self.source)

    @property
    def id_columns(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id

    def cleanings(self, bag: str | None) -> frozenset[str]:
        """The kinds of cleaning in a named bag, or in all columns; for the terms of a job.

        Parties that share a bag must clean it alike. A date's format is each party's own affair.
        """
        kinds = {
            fold_name(column): "date" if isinstance(cleaning, DateCleaning) else cleaning
            for column, cleaning in self.clean.items()
        }
        if bag is None:
            ids = {fold_name(column) for column in self.id_columns}
            return frozenset(kind for name, kind in kinds.items() if name not in ids) - {"text"}
        return frozenset(kinds.get(fold_name(column), "text") for column in self.bags[bag])


def fold_name(name: str) -> str:
    """A column's name as people mean it: without its letter case and stray spaces."""
    return " ".join(name.split()).casefold()
