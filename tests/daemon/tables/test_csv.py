import csv
import gzip
import io
import os
import random
import re
import tomllib

import pytest

from tests.support.sources import Read, refusal, saved
from twinless.daemon.tables.csv import records
from twinless.daemon.tables.csv import source as delimited
from twinless.daemon.tables.spec import MAX_CELL_BYTES, MAX_COLUMNS
from twinless.protocol.errors import SourceChanged

ORDINARY = {
    "plain": "id,a,b\n1,x,y\n2,z,\n",
    "no final newline": "id,a,b\n1,x,y\n2,z,",
    "byte-order mark": '\ufeff"id",a,b\n1,x,y\n2,z,\n',
    "CRLF": "id,a,b\r\n1,x,y\r\n2,z,\r\n",
    "CR": "id,a,b\r1,x,y\r2,z,\r",
    "CR CR LF": "id,a,b\r\r\n1,x,y\r\r\n2,z,\r\r\n",
    "semicolons": "id;a;b\n1;x;y\n2;z;\n",
    "tabs": "id\ta\tb\n1\tx\ty\n2\tz\t\n",
    "bars": "id|a|b\n1|x|y\n2|z|\n",
    "all quoted": '"id","a","b"\n"1","x","y"\n"2","z",""\n',
    "spaces": ' ID , "a" ,b\n 1 , "x", y\n2,\u00a0z, \n',
    "blank rows": '\nid,a,b\n\n1,x,y\n,,\n  \n"","",""\n2,z,\n\n\x1a',
    "title": 'Customers, by "id"\nMay 2024\n\nid,a,b\n1,x,y\n2,z,\n',
    "padded title": "Sorted by,id,\n,,\nid,a,b\n1,x,y\n2,z,\n",
    "stated separator": "sep=~\r\nid~a~b\r\n1~x~y\r\n2~z~\r\n",
    "separator after each row": "id,a,b\n1,x,y,\n2,z,,\n",
    "separator after the header": "id,a,b,\n1,x,y\n2,z,\n",
    "pandas index": ",id,a,b\n0,1,x,y\n1,2,z,\n",
    "pandas index, saved twice": ",Unnamed: 0,id,a,b\n0,0,1,x,y\n1,1,2,z,\n",
    "R row names": '"","id","a","b"\n"1",1,"x","y"\n"2",2,"z",""\n',
    "repeated headings": "id,a,a\n1,x,y\n2,z,\n",
    "unnamed column of data": "id,a,\n1,x,y\n2,z,\n",
    "headings like patterns": "id,*,^a.*$\n1,x,y\n2,z,\n",
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_files_read_alike_and_so_do_their_outputs(tmp_path, text):
    table = Read(saved(tmp_path, text))
    assert (table.ids, table.cells) == (["1", "2"], [("x", "y"), ("z", "")])
    kept, removed = table.write(0)
    assert Read(kept, tmp_path / "again").cells == [("z", "")]
    assert Read(removed, tmp_path / "again").cells == [("x", "y")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,a\n1,"x\ny"\n\n2,p,q\n3,r\n', "line 5 has 3 cells, but the header has 2"),
        ("id,a,b\n1,x,y\n2,Smith, Jo,\n3,x,\n", "line 3 has 4 cells"),
        ("id,a\n1,x,\n2,x,\n3,x,y\n", "line 4 has 3 cells, but the header has 2"),
        ("id,a\n1,1,5\n2,2,5\n", "line 2 has 3 cells"),
        ("id,a,b\n1,x,y\n2,x", "line 3 has 2 cells, but the header has 3"),
        ("id,a\r1,x\rTotal: 1\r", "line 3 has 1 cell,"),
        ('id,a\n1,x\n2,"y\n3,z\n', "line 3 has a quote that is not closed"),
        ('id,a\n1,"x\n2,"y"\n3,z\n', "line 2 has a quote that is not closed"),
        ("id,a\n1,x\n\ufeffID,a\n2,y\n", "line 3 repeats the header"),
        ("1,x\n2,y\nid,a\n3,z\n", "the header is at line 3"),
        ("id,a\n1,x\n\n2,y\n 1,z\n", "repeated at line 2, line 5"),
        ("id,a\n ,y\n1,x\n,z\n3,x\n", "is empty at line 2, line 4"),
        ("id\n1\n2\n", "no named column besides the ID"),
        (",id,\n0,1,\n1,2,\n", "no named column besides the ID"),
        ("id~a\n1~x\n", "no header has the column 'id'"),
        ("customer_id,a\n1,x\n", "Did you mean 'customer_id'?"),
        ("", "the file is empty"),
        ("\ufeff", "no header"),
        (b"id,a\n1,x\n2,caf\xe9\n", "line 3 is not utf-8 text. Set `encoding`"),
        ("id,a\n1,x\n".encode("utf-16"), "line 1 is not utf-8 text. Set `encoding`"),
    ],
)
def test_faults_are_refused_with_their_line(tmp_path, text, message):
    assert message in refusal(saved(tmp_path, text))


def test_cells_are_text(tmp_path):
    cells = ["007", "7", "7.0", "NA", "null", "123456789012345678", '5" disk', "#x", "=1", "x^y"]
    text = "a,id\n" + "".join(f"{cell},{cell}\n" for cell in cells)
    table = Read(saved(tmp_path, text))
    assert table.ids == [row[0] for row in table.cells] == cells


@pytest.mark.parametrize("row", ["ID,x", "a|id|b|c|d,x"])
def test_a_cell_that_holds_the_name_of_the_id_is_no_header(tmp_path, row):
    assert Read(saved(tmp_path, f"id,country,\n1,DE,x\n2,{row}\n3,FR,y\n")).ids == ["1", "2", "3"]


@pytest.mark.parametrize("text", ["id,a", "id,a\n", "id;a\r\n\r\n"])
def test_a_header_alone_is_a_table_without_rows(tmp_path, text):
    table = Read(saved(tmp_path, text), keep={"greatest": "a"})
    assert table.snapshot.rows == len(table.source.preference()) == 0
    assert [path.read_text().strip() for path in table.write()] == [text.strip()] * 2


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("utf-8", "é张"), ("utf-8-sig", "é"), ("utf-16", "张"), ("gb18030", "张三"), ("cp1252", "€é")],
)
@pytest.mark.parametrize("name", ["t.TSV", "t.csv.gz"])
def test_outputs_are_the_source_s_own_bytes(tmp_path, monkeypatch, encoding, word, name):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3)
    top, rows = "Title\r\nid;a\r\n", [f'1; "{word}"\r\n', '2;""\r\n', f"3;{word} "]
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith("gz") else (bytes, bytes)
    path = saved(tmp_path, pack((top + "".join(rows)).encode(encoding)), name)
    table = Read(path, encoding=encoding)
    assert table.cells == [(word,), ("",), (word,)]
    kept, removed = table.write(1)
    assert kept.name == "kept" + name[1:].lower()
    assert unpack(kept.read_bytes()) == (top + rows[0] + rows[2]).encode(encoding)
    assert unpack(removed.read_bytes()) == (top + rows[1]).encode(encoding)


@pytest.mark.parametrize("seed", range(12))
def test_any_table_survives_wherever_the_blocks_are_cut(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", rng.randint(20, 200))
    monkeypatch.setattr(delimited, "_TOP_CHARS", 16)
    monkeypatch.setattr(records, "_MOST_REPEATS", rng.choice([1, 256]))
    monkeypatch.setattr(records, "_LONG_CHARS", rng.choice([2, 256]))
    letters = ',;\t"\r\n xé\\\0\ufeff'
    rows = [["".join(rng.choices(letters, k=rng.randint(0, 4))) for _ in "ab"] for _ in range(30)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=seed % 2)
    writer.writerows([["a", "id", "b"], *([a, number, b] for number, (a, b) in enumerate(rows))])
    table = Read(saved(tmp_path, text.getvalue()), quote="double", clean={"a": "none", "b": "none"})
    assert table.cells == [tuple(row) for row in rows]
    assert table.write()[0].read_bytes() == text.getvalue().encode()


def test_limits(tmp_path, monkeypatch):
    def wide(columns):
        return "id," + ",".join(f"c{n}" for n in range(1, columns)) + "\n1" + ',"x"' * (columns - 1)

    assert len(Read(saved(tmp_path, wide(MAX_COLUMNS))).cells[0]) == MAX_COLUMNS - 1
    assert "the limit is 4,096" in refusal(saved(tmp_path, wide(MAX_COLUMNS + 1)))
    large = saved(tmp_path, f"id,a,b\n1,x,{'y' * MAX_CELL_BYTES}\n2,x,{'y' * MAX_CELL_BYTES}y\n")
    assert "line 3, column 'b' is larger than the limit" in refusal(large)
    assert Read(large, columns=["a"]).ids == ["1", "2"]
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 30)
    monkeypatch.setattr(delimited, "_TOP_CHARS", 8)
    monkeypatch.setattr(records, "_LONG_CHARS", 20)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 100)
    assert "the row at line 3" in refusal(saved(tmp_path, 'id,a\n1,x\n2,"' + "y\n" * 100))


def test_files_that_cannot_be_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    assert "not a regular file" in refusal(tmp_path / "pipe.csv")
    assert "cannot be opened" in refusal(tmp_path / "missing.csv")
    assert "gzip" in refusal(saved(tmp_path, gzip.compress(b"id,a\n1,x\n")[:-9], "cut.csv.gz"))
    assert "format is not read" in refusal(saved(tmp_path, b"\xd0\xcf", "old.xls"))


def test_the_snapshot_outlives_a_change_and_prepare_notices_it(tmp_path):
    path = saved(tmp_path, "id,a\n1,x\n2,y\n", "[a]*.csv")
    table = Read(path, tmp_path / "[w]*")
    path.touch()
    table.source.prepare(None, None)
    path.write_text("id,a\n1,x\n2,z\n")
    with pytest.raises(SourceChanged, match="has changed"):
        table.source.prepare(None, None)
    path.unlink()
    with pytest.raises(SourceChanged, match="cannot be opened"):
        table.source.prepare(None, None)
    assert table.write(0)[0].read_text() == "id,a\n2,y\n"


def advised(path, **settings):
    """The file as read with the last setting that its refusal gives."""
    return Read(path, **settings | tomllib.loads(re.findall(r"`(\w+ = .*?)`", refusal(path))[-1]))


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('id\ta\n1\t"Oak" inn\n2\t""\n', ['"Oak" inn', '""']),
        ('id\ta\n1\t"Big Al\n2\tOak\n\n3\tpipe 5"\n4\tx\n', ['"Big Al', "Oak", 'pipe 5"', "x"]),
        ('id\ta\n1\t"Big Al\n2\tpipe 5"', ['"Big Al', 'pipe 5"']),
        ('id,a,b\n1,"Al,5"\n', ['"Al']),
        (
            'id,a\n1,"the \\"Oak\\", inn"\n2,"C:\\\\"\n3,"x\\"\ny"\n',
            ['the "Oak", inn', "C:\\", 'x" y'],
        ),
        ("id,a\n1,'O''Neil, Jo'\n2,x\"\n", ["O'Neil, Jo", 'x"']),
        ("id,a\n1,x\n\n(1 row affected)\n\nCompletion time: 9:00\n", ["x"]),
        ("id,a\n1,x\nTRAILER,1,2\n", ["x"]),
    ],
)
def test_a_refusal_names_the_setting_that_reads_the_file(tmp_path, text, cells):
    table = advised(saved(tmp_path, text))
    assert [row[0] for row in table.cells] == cells
    assert text.replace("\n\n", "\n").startswith(table.write()[0].read_text())


@pytest.mark.parametrize(
    ("quote", "row", "cell"),
    [
        ("double", '1,"the ""Oak"", inn"', 'the "Oak", inn'),
        ("backslash", r'1,"the \"Oak\", inn\\"', 'the "Oak", inn\\'),
        ("single", """1,'the "Oak", O''Neil'""", """the "Oak", O'Neil"""),
        ("none", '1,"Oak" inn', '"Oak" inn'),
        ("none", '1,"Big Al', '"Big Al'),
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_each_way_of_quoting(tmp_path, quote, row, cell, separator):
    top, row, last = (line.replace(",", separator) + "\n" for line in ("id,a", row, '2,pipe 5"'))
    table = Read(saved(tmp_path, top + row + last), quote=quote, clean={"a": "none"})
    assert table.cells == [(cell.replace(",", separator),), ('pipe 5"',)]
    assert [path.read_text() for path in table.write(1)] == [top + row, top + last]


def test_lines_in_quotes_that_could_be_rows_are_refused_until_the_job_says_so(tmp_path):
    doubtful, real = '1,"Flat 2\nLeeds, UK"\n', '2,"Flat 3\nYork"\n'
    for rows, lines in [
        (doubtful, "2 to 3"),
        (doubtful + real, "2 to 3"),
        (real + doubtful, "4 to 5"),
    ]:
        assert f"lines {lines} may be rows of their own" in refusal(
            saved(tmp_path, "id,a\n" + rows)
        )
    assert Read(saved(tmp_path, "id,a\n" + doubtful + real), quote="double").ids == ["1", "2"]
    assert Read(saved(tmp_path, "id,a\n" + real)).ids == ["2"]


def test_a_footer_never_takes_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    monkeypatch.setattr(delimited, "_TOP_CHARS", 8)
    rows = "id,a\n" + "".join(f"{n},x\n" for n in range(150))
    totals = saved(tmp_path, rows + ',"Total: 150"\nPrinted today\n', "totals.csv")
    assert Read(totals, footer="Total").write()[0].read_text() == rows
    assert "set `footer` to its first words" in refusal(totals, footer=1)
    assert Read(totals, footer=2).write()[0].read_text() == rows
    assert "line 151 has an ID" in refusal(saved(tmp_path, rows), footer=1)
    assert len(Read(saved(tmp_path, rows), footer="Total").ids) == 150
    trailer = saved(tmp_path, "id,a\nT,x\nT1,y\n")
    assert "line 3 has an ID" in refusal(trailer, footer="T")
    assert Read(saved(tmp_path, "id,a\nT1,y\n"), footer="T").ids == ["T1"]
    assert "line 2 has a quote" in refusal(saved(tmp_path, 'id,a\n1,"x\n2,y\nEnd\n'), footer=1)
    assert "line 4 has an ID" in refusal(saved(tmp_path, 'id,a\n1,"x\ny"\n2,"z'), footer=1)


@pytest.mark.parametrize(
    "cut",
    [
        "9.90101E+17",
        "4,47911E+11",
        "1E+15",
        " -9.9010112345E+017",
        "9.90101e+17",
        "1e+17",
        "9.40011e+21",
    ],
)
def test_numbers_that_a_spreadsheet_cut_are_refused_unless_clean_explains_them(tmp_path, cut):
    path = saved(
        tmp_path,
        f"id;a;b\n1;1.5E+10;1e+20\n2;{cut};1.23456789012E+11\n3;x;1.2345678901234567e+17\n",
    )
    for clean in ({}, {"a": "digits"}):
        assert "line 3, column 'a' holds a number like" in refusal(path, clean=clean)
    assert "line 3, column 'a'" in refusal(path, id="a")
    assert Read(path, clean={"a": "text"}).cells[1][0] == cut.strip()
    assert Read(path, columns=["b"]).ids == ["1", "2", "3"]
