"""The settings that say where a table is and how its values are read. Light to import."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    field_validator,
    model_validator,
)

from twinless.daemon.tables.spacing import tidy

T = TypeVar("T")

MAX_COLUMNS = 4096
MAX_CELL_BYTES = 2**20
MAX_FOOTER_LINES = 100
#: Joins the parts of an ID made of several columns, wherever it is one text.
ID_JOINER = "\x1f"
UNORDERED = 'the columns that `match = "unordered"` compares'


class Settings(BaseModel):
    """Part of the configuration. An unknown setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _unless_single(values: object, dump: SerializerFunctionWrapHandler) -> object:
    dumped = dump(values)
    return dumped[0] if len(dumped) == 1 else dumped


#: A list that is read and written as its item if it has only one.
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list), WrapSerializer(_unless_single)]


class DateCleaning(Settings):
    #: strftime formats, such as "%d/%m/%Y", which are tried in order.
    date: OneOrMore[str] = Field(min_length=1)

    @field_validator("date")
    @classmethod
    def _readable(cls, formats: tuple[str, ...]) -> tuple[str, ...]:
        codes = " ".join(formats).replace("%%", " ")
        if "%Z" in codes:
            raise ValueError(
                "%Z cannot be read, since a zone's name such as CST has several meanings; "
                'export offsets and use %z, or compare the column as "text"'
            )
        if re.search("(?<![.,])%f|%[-_0]f", codes):
            raise ValueError(
                "%f is read only after a point or a comma, as in %S.%f; "
                "elsewhere, write %3f or %6f for exactly 3 or 6 digits"
            )
        return tuple(map(tidy, formats))


class PhoneCleaning(Settings):
    #: The region of the numbers that have no country code, such as "GB".
    phone: str

    @field_validator("phone")
    @classmethod
    def _known_region(cls, region: str) -> str:
        from phonenumbers import SUPPORTED_REGIONS  # slow to import

        if region.upper() not in SUPPORTED_REGIONS:
            raise ValueError("not a phone region; give a country's ISO code, such as GB, US or DE")
        return region.upper()


class NumberCleaning(Settings):
    #: The decimal mark, which settles what 1,234 and 1.234 mean.
    number: Literal[".", ","]


class Greatest(Settings):
    greatest: str


class Least(Settings):
    least: str


#: "text" is the default, which every other kind but "none" starts from.
CleaningKind = Literal["text", "none", "case", "accents", "words", "digits", "number", "date"]
Step = CleaningKind | DateCleaning | NumberCleaning | PhoneCleaning


def _chain(given: tuple[Step, ...]) -> tuple[Step, ...]:
    """One spelling for chains that mean the same."""
    steps: list[Step] = []
    # Words are sorted last, or their case and accents would decide their order.
    for step in sorted(dict.fromkeys(given), key=lambda step: step == "words"):
        if steps and kind_of(step) == kind_of(steps[-1]) == "date":
            both = (each for each in (steps.pop(), step) if isinstance(each, DateCleaning))
            step = DateCleaning(date=tuple(form for each in both for form in each.date))
        if step != "text":
            steps.append(step)
    kinds = [kind_of(step) for step in steps]
    if "none" in kinds and len(given) > 1:
        raise ValueError('"none" leaves a cell as it stands, so give it alone or leave it out')
    if len(set(kinds)) < len(kinds):
        raise ValueError("a kind of cleaning is given twice; give it once")
    return tuple(steps) or ("text",)


#: The steps that clean one column, in order.
Cleaning = Annotated[OneOrMore[Step], AfterValidator(_chain)]
Keep = Literal["first", "last"] | Greatest | Least
Footer = int | str | tuple[str, ...]
Quoting = Literal["double", "backslash", "single", "none"]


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
    #: Unless it is set, cells are in double quotes and a file with stray ones is refused.
    quote: Quoting | None = None
    #: A count of lines, or the first words of one line or of several.
    footer: Footer = 0
    id: str | tuple[str, ...]
    columns: tuple[str, ...] | None = None
    match: Literal["ordered", "unordered"] = "ordered"
    bags: dict[str, tuple[str, ...]] = {}
    shared_bags: dict[str, SharedBag] = {}
    clean: dict[str, Cleaning] = {}
    #: Words that mean no value, in the compared columns and in that of `keep`.
    empty: tuple[Annotated[str, AfterValidator(tidy)], ...] = ()
    keep: Keep = "first"
    apply: Literal["files", "delete"] = "files"
    #: The table's delete and insert triggers that may run, though `undo` cannot reverse them.
    triggers: tuple[str, ...] = ()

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

    @field_validator("footer")
    @classmethod
    def _lines_or_words(cls, footer: Footer) -> Footer:
        if isinstance(footer, int):
            usable = 0 <= footer <= MAX_FOOTER_LINES
        else:
            texts = [footer] if isinstance(footer, str) else footer
            usable = bool(texts) and all(tidy(text).strip(" ,;|\"'") for text in texts)
        if not usable:
            raise ValueError(
                f'give up to {MAX_FOOTER_LINES} lines, or first words such as "Total" or '
                '["Total", "Source: CRM"]'
            )
        return footer

    @model_validator(mode="after")
    def _separator_is_no_quote(self) -> Self:
        if (self.quote, self.separator) in (("single", "'"), ("backslash", "\\")):
            raise ValueError("`separator` and `quote` use the same character; change one of them")
        return self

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
        meeting = {f"the columns of `{name}`": it for name, it in self.bag_settings.items()}
        if self.match == "unordered" and self.columns:
            meeting[UNORDERED] = self.columns
        for which, columns in meeting.items():
            if fault := self.unlike_cleaning(which, columns):
                raise ValueError(fault)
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

    def unlike_cleaning(self, which: str, columns: Iterable[str]) -> str | None:
        """The fault, if `columns`, whose values can meet in one bag, are not cleaned alike."""
        kinds = self._kinds(columns)
        if len(kinds) < 2:
            return None
        examples = "; ".join(f"{column!r} as {kind}" for kind, column in kinds.items())
        return (
            f"{which} are cleaned differently ({examples}), so a value would not match itself in "
            "another of them; give them all the same `clean`"
        )

    def _kinds(self, columns: Iterable[str]) -> dict[str, str]:
        """Each chain of kinds among `columns`, with a column that has it."""
        chains = {fold_name(name): ", ".join(map(kind_of, it)) for name, it in self.clean.items()}
        return {chains.get(fold_name(column), "text"): column for column in columns}


def kind_of(step: Step) -> str:
    """A step of cleaning without its details."""
    return step if isinstance(step, str) else next(iter(type(step).model_fields))


def _toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def fold_name(name: str) -> str:
    """A column's name as people mean it: " Customer ID" is customer_id."""
    return unicodedata.normalize("NFC", "_".join(tidy(name).split()).casefold())
