"""The parts of an xlsx archive (ECMA-376) that all of its sheets share."""

from __future__ import annotations

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import BinaryIO, NoReturn
from xml.parsers import expat
from zipfile import ZipFile

from twinless.protocol.errors import InputError

#: A workbook may expand to this many times its size. An ordinary one expands about 10 times.
MAX_EXPANSION = 100
#: However small it is, it may unzip to this many bytes,
FREE_XML_BYTES = 2**25
#: and a sheet, whose cells may share one text, may hold this many.
FREE_TEXT_BYTES = 2**27
#: Between two tags. Excel allows a cell 32,767 characters.
MAX_TEXT_BYTES = 2**22

_BLOCK_BYTES = 2**20
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")

#: A number format: the number of a built-in one, or a code such as "0.00%".
NumberFormat = int | str
Attributes = dict[str, str]


class Workbook:
    """Raises `InputError` past a limit. A damaged file gives the errors of zipfile and expat."""

    def __init__(self, file: BinaryIO) -> None:
        self._file_size = file.seek(0, io.SEEK_END)
        self._archive = ZipFile(file)
        # zipfile reads no more of a part than its stated size.
        self._check_size(sum(part.file_size for part in self._archive.infolist()), FREE_XML_BYTES)
        self._parts = {name.replace("\\", "/").lower(): name for name in self._archive.namelist()}

        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        book = self._elements(main, "sheet", "workbookPr", "calcPr")
        #: The part that holds each sheet, by the sheet's name.
        self.sheets: dict[str, str] = {}
        #: The sheets that a person sees.
        self.visible: list[str] = []
        for sheet in book["sheet"]:
            link = {name.rpartition(":")[2]: value for name, value in sheet.items()}.get("id", "")
            kind, part = links.get(link, ("", ""))
            if kind == "worksheet":
                self.sheets[name := unescape(sheet["name"])] = part
                if sheet.get("state", "visible") == "visible":
                    self.visible.append(name)
        self.date_1904 = _flag(book["workbookPr"], "date1904")
        #: Libraries that cannot calculate save 0 as the result of every formula, and say one of
        #: these.
        self.needs_calculation = _flag(book["calcPr"], "fullCalcOnLoad") or not _flag(
            book["calcPr"], "calcOnSave", default=True
        )

        parts = dict(links.values())
        #: By style.
        self.formats = self._formats(parts["styles"]) if "styles" in parts else [0]
        #: The texts that cells refer to by number.
        self.strings = self._strings(parts["sharedStrings"]) if "sharedStrings" in parts else []

    def check_text_size(self, size: int) -> None:
        self._check_size(size, FREE_TEXT_BYTES)

    def parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None] | None = None,
        text: Callable[[str], None] | None = None,
    ) -> Iterator[None]:
        """Call the handlers for the XML of `part`, and pause after each block."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler = start
        parser.EndElementHandler = end
        parser.CharacterDataHandler = text
        since_tag = 0
        with self._archive.open(self._parts[part.lower()]) as file:
            while block := file.read(_BLOCK_BYTES):
                head, tag, _ = block.partition(b"<")
                if (since_tag := since_tag + len(head)) > MAX_TEXT_BYTES:
                    raise InputError(
                        f"a cell is larger than the limit of {MAX_TEXT_BYTES:,} bytes. Shorten it."
                    )
                if tag:
                    since_tag = len(block) - block.rindex(tag) - 1
                parser.Parse(block)
                yield
        parser.Parse(b"", True)
        yield

    def _check_size(self, size: int, free: int) -> None:
        if size > (limit := max(free, MAX_EXPANSION * self._file_size)):
            raise InputError(
                f"the workbook expands to {size:,} bytes, and the limit for a file of its size is "
                f"{limit:,}. Shorten its longest cells, or save the table as CSV or Parquet."
            )

    def _elements(self, part: str, *names: str) -> dict[str, list[Attributes]]:
        """The attributes of the elements called "name", or "parent/name"."""
        found = defaultdict(list)
        path = [""]

        def start(tag: str, attributes: Attributes) -> None:
            tag = tag.rpartition(":")[2]
            if (name := tag) in names or (name := f"{path[-1]}/{tag}") in names:
                found[name].append(attributes)
            path.append(tag)

        def end(_: str) -> None:
            path.pop()

        list(self.parse(part, start, end))
        return found

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that `part` refers to, by the link's ID."""
        folder, name = posixpath.split(part)
        links = self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
        found = {}
        for link in links["Relationship"]:
            target = posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
            # Some writers refer to shared strings that they did not save.
            if (kind := posixpath.basename(link["Type"])) == "worksheet" or (
                target.lower() in self._parts
            ):
                found[link["Id"]] = kind, target
        return found

    def _formats(self, part: str) -> list[NumberFormat]:
        styles = self._elements(part, "numFmts/numFmt", "cellXfs/xf")
        codes = {code["numFmtId"]: code["formatCode"] for code in styles["numFmts/numFmt"]}
        numbers = [style.get("numFmtId", "0") for style in styles["cellXfs/xf"]]
        return [codes.get(number) or int(number) for number in numbers] or [0]

    def _strings(self, part: str) -> list[str]:
        strings: list[str] = []
        text = Text()

        def start(_: str, __: Attributes) -> None:
            text.pieces.clear()

        def end(tag: str) -> None:
            if (tag := tag.rpartition(":")[2]) == "si":
                strings.append(unescape(text.take()))
            else:
                text.end(tag)

        list(self.parse(part, start, end, text.pieces.append))
        return strings


class Text:
    """Joins the runs of one text, which differ in font, and leaves out its phonetic guide."""

    def __init__(self) -> None:
        #: The characters since an element last started.
        self.pieces: list[str] = []
        self._runs: list[str] = []

    def end(self, tag: str) -> None:
        if tag == "t":
            self._runs.append("".join(self.pieces))
        elif tag == "rPh":  # holds one <t>
            self._runs.pop()

    def take(self) -> str:
        text = "".join(self._runs)
        self._runs.clear()
        return text


def unescape(text: str) -> str:
    """`_x000D_` is a carriage return. Each escape is one UTF-16 code unit."""
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le")


def _flag(elements: list[Attributes], name: str, default: bool = False) -> bool:
    given = (attributes[name] in ("1", "true") for attributes in elements if name in attributes)
    return next(given, default)


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("a workbook has no document type, whose entities could expand without limit")
