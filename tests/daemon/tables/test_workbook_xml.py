"""Workbooks as other programs spell them, and ones that are damaged or expand without bound."""

from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from tests.support.sources import Read, refusal
from twinless.daemon.tables.xlsx import workbook

HEADER = '<row><c t="str"><v>id</v></c><c t="str"><v>a</v></c></row>'
STRICT = "http://purl.oclc.org/ooxml"


def links(**targets):
    """The kind of each link is its ID too."""
    found = (
        f'<Relationship Id="{kind}" Type="{STRICT}/officeDocument/relationships/{kind}" '
        f'Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f"<Relationships>{''.join(found)}</Relationships>"


@pytest.fixture
def package(tmp_path):
    """Saves a table whose column `a` holds these cells, in parts with unusual names."""

    def save(*cells, strings="", after="", settings="", change=str):
        rows = "".join(f"<row><c><v>{row}</v></c>{cell}</row>" for row, cell in enumerate(cells))
        parts = {
            "_rels/.rels": links(officeDocument="book/main.xml"),
            "book/_rels/main.xml.rels": links(
                worksheet="/Book/table.xml", sharedStrings="../texts.xml", styles="missing.xml"
            ),
            "book/main.xml": f'<workbook xmlns:r="{STRICT}/officeDocument/relationships">'
            f'<sheets><sheet name="a/b" r:id="worksheet"/></sheets>{settings}</workbook>',
            "book/table.xml": change(
                f"<worksheet><sheetData>{HEADER}{rows}</sheetData>{after}</worksheet>"
            ),
            "texts.xml": f"<sst>{strings}</sst>",
        }
        with ZipFile(tmp_path / "t.xlsx", "w", ZIP_DEFLATED) as archive:
            for name, xml in parts.items():
                archive.writestr(name, xml)
        return tmp_path / "t.xlsx"

    return save


def merges(*ranges):
    return "".join(f'<mergeCell ref="{cells}"/>' for cells in ranges)


def prefixed(xml):
    return xml.replace("<", "\n <x:").replace("<x:/", "</x:").replace("\n </", "</")


@pytest.mark.parametrize("change", [str, prefixed])
def test_every_spelling_of_a_cell(package, change):
    runs = "<r><rPr><b/></rPr><t>Tō</t></r> <r><t>kyō</t></r><rPh><t>トウ</t></rPh>"
    cells = {
        '<c t="s"><v>1</v></c>': "Tōkyō",
        f'<c t="inlineStr"><is>{runs}</is></c>': "Tōkyō",
        '<c t="s"><v>2</v></c>': "x005F_ _x0041_ 😀",
        '<c t="s"><v>0</v></c>': "",
        '<c t="b"><v>false</v></c>': "false",
        '<c t="d"><v>2020-01-02T03:04:05.5Z</v></c>': "2020-01-02 03:04:05.5",
        '<c t="d"><v>03:04:00</v></c>': "03:04:00",
        '<c s="9"><v>0.30000000000000004</v></c>': "0.30000000000000004",
        "<c><v>1.5E+3</v></c>": "1500",
        "<c><v>NaN</v></c>": "NaN",
        "<c><f>1-1</f><v>0</v></c>": "0",
        '<c><f t="shared" si="0"/><v>2</v></c>': "2",
        '<c t="str"><f>""</f><v></v></c>': "",
        '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>': "#DIV/0!",
    }
    strings = f"<si/><si>{runs}</si><si><t>x005F_ _x005F_x0041_ _xD83D__xDE00_</t></si>"
    after = "<extLst><ext><f>A1</f></ext></extLst>"
    table = Read(package(*cells, strings=strings, after=after, change=change))
    assert table.cells == [(text,) for text in cells.values()]
    kept, _ = table.write()
    assert Read(kept, table.work / "again").cells == table.cells


def test_a_long_number_that_the_job_does_not_use_keeps_its_digits(package):
    path = package("<c><v>1</v></c><c><v>110101199003071234</v></c>")
    kept, _ = Read(path, columns=["a"]).write()
    assert openpyxl.load_workbook(kept).active["C2"].value == 110101199003071234


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        ('<c t="str"><f>A2</f></c>', ""),
        ("<c><f>A2</f><v/></c>", ""),
        ("<c><f>A2</f><v>0</v></c>", '<calcPr fullCalcOnLoad="1"/>'),
        ('<c t="str"><f>A2</f><v/></c>', '<calcPr fullCalcOnLoad="true"/>'),
    ],
)
def test_a_formula_without_a_result_is_refused(package, cell, settings):
    message = refusal(package("<c><f>3+4</f><v>7</v></c>", cell, settings=settings))
    assert "cell B3 holds a formula that was never calculated" in message


def test_merged_ranges_hide_no_value_and_add_no_row(package):
    cells = "<c><v>7</v></c>", "<c><v>8</v></c>", ""
    table = Read(package(*cells, after=merges("B2:XFD1048576", "A9:B9")))
    assert table.cells == [("7",), ("8",), ("7",)]


@pytest.mark.parametrize(
    "cell",
    [
        "<c><v>1,5</v></c>",
        "<c><v>1&lt;/v&gt;&lt;f&gt;</v></c>",
        '<c t="s"><v>1</v></c>',
        '<c t="s"><v>-1</v></c>',
        '<c t="b"><v>2</v></c>',
        '<c t="d"><v>soon</v></c>',
        '<c t="str"><v>_xD83D_</v></c>',
        '<c t="new"><v>1</v></c>',
    ],
)
def test_a_cell_that_cannot_be_carried_is_refused_by_name(package, cell):
    message = refusal(package(cell, strings="<si><t>x</t></si>"))
    assert "cell B2 does not hold a valid value" in message


@pytest.mark.parametrize(
    "damage",
    [
        {"change": lambda xml: xml[:-5]},
        {"change": lambda xml: f'<!DOCTYPE worksheet [<!ENTITY e "x">]>{xml}'},
        {"after": '<c r="A2"><v>5</v></c>'},
        {"after": '<c r="A0"><v>5</v></c>'},
        {"after": merges("A2:B2") * 3},
    ],
)
def test_damaged_xml_is_refused(package, damage):
    assert "not a complete xlsx" in refusal(package("<c><v>1</v></c>", **damage))


@pytest.mark.parametrize("place", ["EWW20000", "A1048577", "A99999999999"])
def test_a_stray_cell_far_from_the_table_is_refused(package, place):
    path = package("", after=f'<c r="{place}"><v>1</v></c>')
    assert "spans more than the limit" in refusal(path)


@pytest.mark.parametrize(
    ("cells", "after"),
    [
        (['<c t="s"><v>0</v></c>'] * 300, ""),
        (['<c t="s"><v>0</v></c>', *[""] * 300], merges("B2:B302")),
        ([f'<c t="str"><v>{"x" * 1_200_000}</v></c>'], ""),
    ],
    ids=["shared text", "merged text", "one cell"],
)
def test_a_workbook_that_expands_past_the_limit_is_refused(package, monkeypatch, cells, after):
    path = package(*cells, strings=f"<si><t>{'x' * 4000}</t></si>", after=after)
    monkeypatch.setattr(workbook, "FREE_XML_BYTES", 1_000_000)
    monkeypatch.setattr(workbook, "FREE_TEXT_BYTES", 1_000_000)
    assert "the limit for a file of its size is 1,000,000" in refusal(path)


def test_a_huge_cell_is_refused_before_it_is_held(package):
    path = package("", strings=f"<si><t>{'x' * (workbook.MAX_TEXT_BYTES + 1)}</t></si>")
    assert "a cell is larger than the limit of 4,194,304 bytes" in refusal(path)
