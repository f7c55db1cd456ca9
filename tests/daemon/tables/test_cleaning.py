import datetime as dt
import random
import tomllib
import unicodedata
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import phonenumbers
import polars as pl
import pytest
from pydantic import TypeAdapter

from tests.support.sources import Read, refusal, saved
from twinless.daemon.settings.validation import validate
from twinless.daemon.tables import cleaning as cleanings
from twinless.daemon.tables.cleaning import phones
from twinless.daemon.tables.spacing import tidy
from twinless.daemon.tables.spec import Cleaning, TableSpec
from twinless.daemon.tables.values import BadCell
from twinless.protocol.errors import InputError

COMMA, POINT = {"number": ","}, {"number": "."}
DAY_FIRST = {"date": "%d/%m/%Y"}
GB = {"phone": "GB"}
NAME = ["case", "accents", "words"]
NOON = dt.datetime(2020, 1, 10, 12)
parse = TypeAdapter(Cleaning).validate_python


def clean(column, cleaning="text", empty=()):
    return cleanings.clean(column, parse(cleaning), empty)


@pytest.mark.parametrize(
    ("dtype", "texts"),
    [
        (pl.Int64, {-7: "-7", 2**63 - 1: "9223372036854775807"}),
        (pl.Float64, {7.0: "7", -0.0: "0", 1e-7: "0.0000001", 1e21: "1" + "0" * 21, 100.0: "100"}),
        (pl.Float64, {0.1 + 0.2: "0.30000000000000004", float("nan"): "NaN", -1e999: "-inf"}),
        (pl.Float32, {0.1: "0.1", 1e15: "1000000000000000", 2.5e-8: "0.000000025"}),
        (pl.Decimal(9, 2), {Decimal("10.50"): "10.5", Decimal(100): "100", Decimal(0): "0"}),
        (pl.Decimal(9, 0), {Decimal(100): "100"}),
        (pl.Boolean, {True: "true", False: "false"}),
        (pl.Date, {NOON.date(): "2020-01-10"}),
        (pl.Datetime("ns"), {NOON: "2020-01-10 12:00:00", NOON.replace(hour=0): "2020-01-10"}),
        (pl.Datetime("ms"), {NOON.replace(microsecond=500_000): "2020-01-10 12:00:00.5"}),
        (
            pl.Datetime("us", "Asia/Tokyo"),
            {NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo")): "2020-01-10 03:00:00Z"},
        ),
        (pl.Time, {dt.time(1, 2, 30): "01:02:30"}),
        (pl.Duration, {dt.timedelta(hours=100): "100:00:00", -dt.timedelta(0, 1.5): "-00:00:01.5"}),
        (pl.Binary, {b"\x00\xff": "00ff"}),
        (pl.Categorical, {" x ": "x"}),
        (pl.Null, {}),
    ],
)
def test_a_typed_value_has_one_text(dtype, texts):
    assert clean(pl.Series("a", [*texts, None], dtype)).to_list() == [*texts.values(), ""]


@pytest.mark.parametrize(
    ("cleaning", "texts"),
    [
        ("text", {"\u3000e\u0301\t": "é", "A  b": "A b", "A\r\n\xa0b": "A b", "１": "１"}),
        (
            "text",
            {
                "\ufeffa \u200b b\xadc\u202c": "a bc",
                "\u200e": "",
                "Ann\0\0": "Ann",
                "e\u200b\u0301": "é",
            },
        ),
        ("text", {"\u200dAuf\u200clage \u200d x": "Auflage x", "a\x1fb": "a\x1fb"}),
        ("case", {"İZMİR": "izmir", "Yıldız": "yildiz", "YILDIZ": "yildiz", "I\u0307": "i"}),
        ("case", {"ＡＢ１": "ab1", "ﬁ M²": "fi m2", "ｶﾞ": "ガ", "㎒": "mhz", "𝐀": "a"}),
        ("accents", {"José Nguyễn": "Jose Nguyen", "Łódź Søren": "Lodz Soren", "Ǿ": "O"}),
        ("accents", {"Γιώργος": "Γιωργος", "Пётр": "Петр", "q\u0301": "q", "İı": "Ii"}),
        ("words", {"Rook, Ada": "Ada Rook", "Ada-May O’Neil.": "Ada May ONeil", "?": "?"}),
        ("words", {"12 High St.": "High St 12", "St High, 12": "High St 12", "b a": "a b"}),
        (NAME, {"ÁLVAREZ,  josé": "alvarez jose", "Jose alvarez": "alvarez jose"}),
        ("words", {"Sartre, J.-P.": "J P Sartre", "Li - Na (Dr)": "Dr Li Na", "b%": "b%"}),
        ("words", {"Rh AB-, x": "AB- Rh x", "Java/C#": "C# Java", "Apt #5": "Apt 5"}),
        (["words", "case"], {"ann Bo": "ann bo", "Ann bo": "ann bo"}),
        (["digits", "number"], {"No. 007": "7"}),
        (GB, dict.fromkeys(["+44 20 7946 0001", "0044 20 7946 0001"], "+442079460001")),
        (GB, dict.fromkeys(["020 7946 0001", "+44 (0)20-7946-0001"], "+442079460001")),
        (GB, dict.fromkeys(["(+44) 2079460001", "＋４４２０７９４６０００１"], "+442079460001")),
        (GB, dict.fromkeys(["02079460001 x12", "02079460001, Ext. 12"], "+442079460001x12")),
        (GB, {"+1 555 010 0199": "+15550100199", "n/a": "n/a", "7946 0001": "7946 0001"}),
        ({"phone": "us"}, dict.fromkeys(["5550100199.0", "555-010-0199"], "+15550100199")),
        ({"phone": "IT"}, {"06 6988 4857": "+390669884857"}),
        ("words", {"(-5) b, a": "a b (-5", "A-5 1.2.3.": "A 5 1.2.3", "O'Neil 5'10": "ONeil 5'10"}),
        ("digits", {"2079460001.0": "2079460001", "20.79.0": "20790", "1.000": "1000"}),
        ({"date": "%d%m%Y"}, {"01112024": "2024-11-01", "11010024": "0024-01-11"}),
        ({"date": "%F %T:%3f"}, {"2024-03-01 09:30:00:120": "2024-03-01 09:30:00.12"}),
        ({"date": "%F %T%6f"}, {"2024-03-01 09:30:00120001": "2024-03-01 09:30:00.120001"}),
        ({"date": "%Y%j %H%M"}, {"2024061 0930": "2024-03-01 09:30:00"}),
        ("none", {" e\u0301 ": " e\u0301 "}),
        ("case", {" Straße": "strasse", "STRASSE": "strasse", "ΟΔΟΣ": "οδοσ", "E\u0301": "é"}),
        ("digits", {"+1 (020) 3-4": "102034", "１２٣": "123", "n/a": "n/a", "-": "-"}),
        ("number", {"007": "7", "+1.50": "1.5", "-0.0": "0", ".5": "0.5", "100": "100", "5.": "5"}),
        ("number", {"1E3": "1000", "-1.5e-3": "-0.0015", "0e9": "0", "１２": "12", "−2": "-2"}),
        ("number", {"1,234.50": "1234.5", "1,234,567": "1234567", "1 234": "1234"}),
        ("number", {"1" * 40 + ".10": "1" * 40 + ".1", "1" * 40 + "e1": "1" * 40 + "0"}),
        ("number", {"(5.00)": "-5", "5.00-": "-5", "(1,234.50)": "-1234.5", "(0)": "0"}),
        (COMMA, {"1.200,50-": "-1200.5", "( 5,0 )": "-5", "5 -": "-5"}),
        (POINT, {"1,234": "1234", "1.234": "1.234", "12,34,567": "1234567", "1'000": "1000"}),
        (COMMA, {"1,234": "1.234", "1.234": "1234", "-1 234,50": "-1234.5"}),
        ("date", {"2020-01-10": "2020-01-10", "2020-01-10T00:00:00.000": "2020-01-10"}),
        ("date", {"2020-01-10 12:30": "2020-01-10 12:30:00"}),
        ("date", {"2020-01-10T12:00:00+09:00": "2020-01-10 03:00:00Z"}),
        ("date", {"2020-01-10T03:00:00Z": "2020-01-10 03:00:00Z"}),
        (DAY_FIRST, {"1/2/2020": "2020-02-01", "2020-01-10": "2020-01-10"}),
        (DAY_FIRST, {"31/12/9999": "9999-12-31", "01/01/0001": "0001-01-01"}),
        ("date", dict.fromkeys(["20240301", "2024-W09-5", "2024W095", "2024-061"], "2024-03-01")),
        ("date", {"2024-02-29T24:00": "2024-03-01", "2024-03": "2024-03", "2024": "2024"}),
        ("date", dict.fromkeys(["20240301T0930", "2024-03-01T09,5"], "2024-03-01 09:30:00")),
        ("date", dict.fromkeys(["2024-03-01t09z", "20240301T1000+01"], "2024-03-01 09:00:00Z")),
        ("date", {"2024-03-01T00:30+01:00": "2024-02-29 23:30:00Z"}),
        ("date", {"2024-03-01T09:00:00.000000010": "2024-03-01 09:00:00.00000001"}),
        ({"date": "%d/%m/%y"}, {"03/04/55": "1955-04-03", "29/02/00": "2000-02-29"}),
        ({"date": "%D"}, {"02/29/68": "1968-02-29", "01/02/24": "2024-01-02"}),
        ({"date": ["%d/%m/%Y", "%m/%d/%Y"]}, {"1/2/2020": "2020-02-01", "1/13/2020": "2020-01-13"}),
        ([DAY_FIRST, {"date": "%d.%m.%Y"}], {"1/2/2020": "2020-02-01", "3.2.2020": "2020-02-03"}),
        ({"date": "%m/%Y"}, dict.fromkeys(["3/2024", "03/2024", "2024-03"], "2024-03")),
        ({"date": "%b-%y"}, {"MAR-24": "2024-03", "Dec-68": "1968-12"}),
        ({"date": ["%Y", "%B"]}, {"2024": "2024", "March": "--03"}),
        ({"date": "%H:%M"}, {"9:00": "09:00:00", "0:00": "00:00:00", "09:00:00": "09:00:00"}),
        ({"date": "%d/%m"}, {"3/1": "--01-03", "29/02": "--02-29"}),
        ({"date": ["%d %H:%M", "%M:%S"]}, {"3 9:00": "---03 09:00:00", "5:30": "00:05:30"}),
        ({"date": "%d/%m/%Y %R%z"}, {"1/3/2024 09:00Z": "2024-03-01 09:00:00Z"}),
        ({"date": "%d/%m/%Y %R %z"}, {"1/3/2024 09:00 +0130": "2024-03-01 07:30:00Z"}),
        ({"date": "%Y-%m-%d %H"}, {"2024-03-01 9": "2024-03-01 09:00:00"}),
        ({"date": "%m/%d/%Y %I %p"}, {"3/1/2024 9 PM": "2024-03-01 21:00:00"}),
        ({"date": "%Y年%m月%d日"}, {"2020年1月2日": "2020-01-02"}),
        ({"date": "%d %b %y %H:%M"}, {"2 Jan 20 03:04": "2020-01-02 03:04:00"}),
    ],
)
@pytest.mark.parametrize("copies", [1, 3], ids=["distinct", "repeated"])
def test_cleaning(cleaning, texts, copies):
    cells = pl.Series("a", [*texts, "", None] * copies)
    assert clean(cells, cleaning).to_list() == [*texts.values(), "", ""] * copies
    assert clean(cells.clear(), cleaning).equals(cells.clear(), check_dtypes=True)


@pytest.mark.parametrize(
    ("cleaning", "cells"),
    [
        (NAME, ["می\u200cرود", "میرود", "അവന്\u200d", "അവന്", "👩\u200d🔬", "👩🔬"]),
        (NAME, ["कम", "काम", "किम", "कुम", "क्म", "กา", "ก่า", "かき", "かぎ", "ハン", "パン"]),
        (NAME, ["мои", "мой", "іх", "їх", "한", "하", "سأل", "سال", "=", "≠"]),
        (NAME, ["10²", "102", "10₂", "1½", "11⁄2", "1.5", "5.1", "15", "C++", "C", "$5", "€5"]),
        (NAME, ["Flat 1, 12 High St", "Flat 12, 1 High St", "Li Li Na", "Li Na", "-", "?", ""]),
        (NAME, ["5", "-5", "–5", ".5", "-.5", "$5", "-$5", "1.5", "1/5", "1,5", "1 5", "1'5"]),
        (NAME, ["AB", "AB-", "AB+", "C", "C#", "A", "A*", "é", "é-"]),
        (NAME, ["5", "5-", "5%", "5 %", "5‰", "(5)", "($5)", "$5", "5 EUR", "(5 EUR)", "5- EUR"]),
        (GB, ["020 7946 0001", "020 7946 0001 x1", "020 7946 0001 x2", "fax 020 7946 0001"]),
        (GB, ["020 7946 0001", "020 7946 0001 / 020 7946 0002", "020 7946 0001 ?", "", "none"]),
        (GB, ["0800 FLOWERS", "0800 3569377", "123", "124", "+33 2079460001", "+44 2079460001"]),
        ("date", ["2024", "2024-01", "2024-01-01", "2024-01-01 00:00:00.0000001"]),
    ],
)
def test_different_values_stay_different(cleaning, cells):
    assert clean(pl.Series(cells), cleaning).n_unique() == len(cells)


@pytest.mark.parametrize(
    ("cleaning", "cells"),
    [
        ("number", ["1,234", "1,5", "1.234,5", "1.2.3", "NA", "$5", "-", ".", "1e9999", "1 2"]),
        ("number", ["(-5)", "-5-", "(5-)", "(5", "5)", "()", "(1,234)", "+5-"]),
        (POINT, ["1,5", "0,123", "1,2345"]),
        (COMMA, ["1.5", "1,2,3"]),
        ("date", ["01/02/2020", "20-01-10", "2020-02-30", "2020-01-10 x", "soon"]),
        ("date", ["2023-366", "2023-000", "2024-01-01T24:01", "2024-13", "45352", "2024-W10"]),
        ("date", ["2024-03-01 09:00 EST", "2024-0301", "2024-03-01T09:60"]),
        ({"date": "%d/%m/%Y %T%.f"}, ["1/2/2020 12:00:00.0000001"]),
        ({"date": "%d/%m/%Y %T.%f"}, ["1/2/2020 12:00:00.0000001", "1/2/20 12:00:00.1234"]),
        ({"date": "%d%m%Y"}, ["1112024", "1012000", "011124"]),
        ({"date": "%Y%m%d %H%M"}, ["2024111 0930", "20241101 130"]),
        ({"date": "%m/%Y"}, ["3/24", "13/2024", "1/3/2024", "3/2024|01"]),
        ({"date": "%H:%M"}, ["25:00", "9"]),
        (DAY_FIRST, ["1032024", "12/31/2020", "31/12/20", "1/2/2020 12:00"]),
    ],
)
def test_what_cannot_be_cleaned_is_refused(cleaning, cells):
    for cell in cells:
        with pytest.raises(BadCell) as caught:
            clean(pl.Series("a", ["", cell]), cleaning)
        assert (caught.value.row, caught.value.column) == (1, "a")


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S.%f", "%b %d, %Y %T,%f", "%T,%f %d.%m.%Y"])
def test_a_fraction_of_a_second_is_read_as_python_reads_it(form):
    fractions = ["123", "456", "5", "05", "000001", "123456", "0"]
    cells = [NOON.strftime(form.replace("%f", fraction)) for fraction in fractions]
    moments = [dt.datetime.strptime(cell, form.replace("%T", "%H:%M:%S")) for cell in cells]
    assert clean(pl.Series(cells), {"date": form}).equals(clean(pl.Series(moments)))


@pytest.mark.parametrize("form", ["%F %I:%M", "%Y %d", "%F %M", "day", "%Y-%q", "%a %R"])
def test_an_unusable_date_format_is_named(form):
    with pytest.raises(InputError, match="date format of column 'a'"):
        clean(pl.Series("a", ["2020-01-10 03"]), {"date": form})


@pytest.mark.parametrize("cleaning", ["number", COMMA])
@pytest.mark.parametrize("cell", ["$5", "-$5", "($5.00)", "9,00 €", "EUR 9.00", "Fr. 5", "5%"])
def test_a_currency_or_a_unit_is_named_as_the_cause(cleaning, cell):
    with pytest.raises(BadCell, match="a currency or a unit"):
        clean(pl.Series("a", ["1", cell]), cleaning)


def test_typed_values_need_no_format():
    assert clean(pl.Series([1.234]), COMMA).to_list() == ["1.234"]
    assert clean(pl.Series([NOON.date()]), {"date": "%Y-%d-%m"})[0] == "2020-01-10"
    assert clean(pl.Series([20200110]), {"date": "%Y%m%d"})[0] == "2020-01-10"


def test_floats_read_as_their_text_does_under_number_cleaning():
    rng = random.Random(1)
    for power in range(-30, 30):
        floats = [rng.uniform(-9, 9) * 10.0**power for _ in range(20)]
        assert clean(pl.Series(floats)).equals(clean(pl.Series(map(repr, floats)), "number"))


def test_the_examples_in_the_manual():
    page = (Path(__file__).parents[3] / "docs/values.md").read_text(encoding="utf-8")
    table = page.split("| `clean.COLUMN` |")[1].split("\n\n")[0].splitlines()[2:]
    assert len(table) > 10
    for line in table:
        setting, equal, different = line.split("|")[1:4]
        cleaning = tomllib.loads(f"v = {setting.split('`')[1]}")["v"]
        for examples, same in ((equal, True), (different, False)):
            for cells in filter(None, (it.split("`")[1::2] for it in examples.split(";"))):
                assert clean(pl.Series(cells), cleaning).n_unique() == (1 if same else len(cells))


def test_the_short_cut_skips_nothing_that_the_default_cleaning_changes():
    assigned = (c for c in map(chr, range(0x20000)) if unicodedata.category(c) not in ("Cn", "Cs"))
    cells = [f"{c}e{c}{c}é" for c in assigned]
    assert clean(pl.Series(cells)).to_list() == list(map(tidy, cells))


@pytest.mark.parametrize(
    "others", ["", "\u200c\u200d", "\u200c\u200d\u0301\u0323\u1100\u1161мیൻ👩"]
)
def test_a_column_is_tidied_as_each_of_its_texts_is(others):
    rng = random.Random(1)
    letters = "ae.  \t\r\n\x0b\x1c\x1f\0\x85\xa0\xad\u2000\u2028\u3000\u200b\u202e\ufeff" + others
    for alphabet in (letters, [letter for letter in letters if letter.isascii()]):
        cells = ["".join(rng.choices(alphabet, k=rng.randrange(9))) for _ in range(3000)]
        assert clean(pl.Series(cells)).to_list() == list(map(tidy, cells))


@pytest.mark.parametrize(
    "regions",
    [["GB", "US", "IT"], pytest.param(phonenumbers.SUPPORTED_REGIONS, marks=pytest.mark.slow)],
)
def test_the_short_cut_reads_phones_as_the_library_does(regions):
    rng = random.Random(1)
    for region in sorted(regions):
        example = phonenumbers.example_number(region)
        own, code = phonenumbers.national_significant_number(example), example.country_code
        starts = ["", "0", "1", "8", f"{code}", f"+{code}", f"+{code}0", f"00{code}"]
        ends = [own[: rng.randrange(4)] + str(rng.randrange(10**12)) for _ in range(8)]
        ends = [own, *(end[: len(own) + rng.randrange(-1, 3)] for end in ends)]
        cells = [start + end for start in starts for end in ends]
        expected = [phones.international(cell, region) or cell for cell in cells]
        assert clean(pl.Series(cells), {"phone": region}).to_list() == expected, region


def test_columns_cleaned_together_stay_apart():
    chunk = pl.DataFrame({"a": [" A", "B"], "b": [1, None], "c": ["C", None], "d": ["D ", "E"]})
    cleaned = cleanings.clean_all(chunk, {"c": ("case",)})
    assert cleaned.rows() == [("A", "1", "c", "D"), ("B", "", "", "E")]


@pytest.mark.parametrize(
    ("cleaning", "complaint"),
    [
        ({"date": "%d/%m/%Y %H:%M %Z"}, "%Z cannot be read"),
        ({"date": "%d/%m/%Y %H:%M:%S:%f"}, "%f is read only after a point or a comma"),
        ({"phone": "UK"}, "not a phone region; give a country's ISO code, such as GB"),
        (["none", "case"], "give it alone"),
        ([GB, {"phone": "US"}], "given twice"),
        (["case", "lower"], 'should be "text", "none", "case", "accents"'),
        ("phone", '{ phone = "GB" }'),
    ],
)
def test_a_cleaning_that_cannot_work_is_explained(cleaning, complaint):
    with pytest.raises(InputError) as caught:
        validate(TableSpec, {"source": "/t.csv", "id": "id", "clean": {"v": cleaning}})
    assert str(caught.value).startswith("clean.v: ")
    assert complaint in str(caught.value)


def test_a_cleaning_is_recorded_as_the_configuration_writes_it():
    written = {"a": "case", "b": NAME, "c": DAY_FIRST, "d": [GB, {"date": ["%F", "%D"]}]}
    spec = TableSpec(source="/t.csv", id="id", clean=written)
    assert spec.model_dump(mode="json")["clean"] == written


def test_spaces_and_invisible_marks_count_in_no_heading_or_id(tmp_path):
    path = saved(tmp_path, "\u202aid\u202c,full\xa0name\u200b\nA\xa0 1\u200b,x\n")
    table = Read(path, columns=["full name"])
    assert (table.ids, table.cells) == (["A 1"], [("x",)])
    assert table.source.canonical_ids(["\ufeffA  1"]).to_list() == table.ids


def test_words_for_no_value(tmp_path):
    path = saved(tmp_path, "id,v,w\nNA,2.5,Na\n2, NA ,n/a\n3,2.50,\n")
    assert "list it in `empty`" in refusal(path, clean={"v": "number"})
    table = Read(path, clean={"v": "number", "w": "case"}, empty=["NA", "n/a"])
    assert table.cells == [("2.5", "na"), ("", ""), ("2.5", "")]
    assert table.ids == ["NA", "2", "3"]
    assert clean(pl.Series([-999.0, 1]), empty=["-999"]).to_list() == ["", "1"]


def test_under_unordered_all_columns_are_cleaned_alike(tmp_path):
    path = saved(tmp_path, "id,from,to\n1,Lyon,Graz\n")
    error = refusal(path, match="unordered", clean={"FROM": "case"})
    assert "cleaned differently ('FROM' as case; 'to' as text)" in error
    both = {"FROM": "case", "to": ["text", "case"], "id": "number"}
    assert Read(path, match="unordered", clean=both).cells == [("lyon", "graz")]
    settings = {"match": "unordered", "columns": ["from", "to"], "clean": {"to": "case"}}
    with pytest.raises(InputError, match="cleaned differently"):
        validate(TableSpec, {"source": str(path), "id": "id", **settings})
