import datetime as dt
import random
import sys
import unicodedata
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from twinless.daemon.tables.cleaning import clean, clean_all
from twinless.daemon.tables.spec import DateCleaning, NumberCleaning
from twinless.daemon.tables.values import BadCell
from twinless.protocol.errors import InputError

COMMA, POINT = NumberCleaning(number=","), NumberCleaning(number=".")
DAY_FIRST = DateCleaning(date="%d/%m/%Y")
NOON = dt.datetime(2020, 1, 10, 12)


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
        ("text", {"\u3000e\u0301\t": "é", "A  b": "A  b", "１": "１"}),
        ("none", {" e\u0301 ": " e\u0301 "}),
        ("case", {" Straße": "strasse", "STRASSE": "strasse", "ΟΔΟΣ": "οδοσ", "E\u0301": "é"}),
        ("digits", {"+1 (020) 3-4": "102034", "１２٣": "123", "n/a": "n/a", "-": "-"}),
        ("number", {"007": "7", "+1.50": "1.5", "-0.0": "0", ".5": "0.5", "100": "100", "5.": "5"}),
        ("number", {"1E3": "1000", "-1.5e-3": "-0.0015", "0e9": "0", "１２": "12", "−2": "-2"}),
        ("number", {"1,234.50": "1234.5", "1,234,567": "1234567", "1 234": "1234"}),
        ("number", {"1" * 40 + ".10": "1" * 40 + ".1", "1" * 40 + "e1": "1" * 40 + "0"}),
        (POINT, {"1,234": "1234", "1.234": "1.234", "12,34,567": "1234567", "1'000": "1000"}),
        (COMMA, {"1,234": "1.234", "1.234": "1234", "-1 234,50": "-1234.5"}),
        ("date", {"2020-01-10": "2020-01-10", "2020-01-10T00:00:00.000": "2020-01-10"}),
        ("date", {"2020-01-10 12:30": "2020-01-10 12:30:00"}),
        ("date", {"2020-01-10T12:00:00+09:00": "2020-01-10 03:00:00Z"}),
        ("date", {"2020-01-10T03:00:00Z": "2020-01-10 03:00:00Z"}),
        (DAY_FIRST, {"1/2/2020": "2020-02-01", "2020-01-10": "2020-01-10"}),
        (DAY_FIRST, {"31/12/9999": "9999-12-31", "01/01/0001": "0001-01-01"}),
        (DateCleaning(date="%Y年%m月%d日"), {"2020年1月2日": "2020-01-02"}),
        (DateCleaning(date="%d %b %y %H:%M"), {"2 Jan 20 03:04": "2020-01-02 03:04:00"}),
    ],
)
def test_cleaning(cleaning, texts):
    assert clean(pl.Series("a", [*texts, "", None]), cleaning).to_list() == [
        *texts.values(),
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("cleaning", "cells"),
    [
        ("number", ["1,234", "1,5", "1.234,5", "1.2.3", "NA", "$5", "-", ".", "1e9999", "1 2"]),
        (POINT, ["1,5", "0,123", "1,2345"]),
        (COMMA, ["1.5", "1,2,3"]),
        ("date", ["01/02/2020", "20-01-10", "2020-02-30", "2020-01-10 x", "soon"]),
        (DAY_FIRST, ["12/31/2020", "31/12/20", "1/2/2020 12:00"]),
    ],
)
def test_what_cannot_be_cleaned_is_refused(cleaning, cells):
    for cell in cells:
        with pytest.raises(BadCell) as caught:
            clean(pl.Series("a", ["", cell]), cleaning)
        assert (caught.value.row, caught.value.column) == (1, "a")


def test_an_unusable_date_format_is_named():
    with pytest.raises(InputError, match="date format of column 'a'"):
        clean(pl.Series("a", ["2020-01-10 03"]), DateCleaning(date="%Y-%m-%d %H"))


def test_typed_values_need_no_format():
    assert clean(pl.Series([1.234]), COMMA).to_list() == ["1.234"]
    assert clean(pl.Series([NOON.date()]), DateCleaning(date="%Y-%d-%m"))[0] == "2020-01-10"
    assert clean(pl.Series([20200110]), DateCleaning(date="%Y%m%d"))[0] == "2020-01-10"


def test_floats_read_as_their_text_does_under_number_cleaning():
    rng = random.Random(1)
    for power in range(-30, 30):
        floats = [rng.uniform(-9, 9) * 10.0**power for _ in range(20)]
        assert clean(pl.Series(floats)).equals(clean(pl.Series(map(repr, floats)), "number"))


def test_the_short_cut_skips_nothing_that_nfc_would_change():
    known = (c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c)[0] != "C")
    texts = pl.Series([f"e{c}\u00e9" for c in known])
    assert clean(texts).equals(texts.str.normalize("NFC"))


def test_columns_cleaned_together_stay_apart():
    chunk = pl.DataFrame({"a": [" A", "B"], "b": [1, None], "c": ["C", None], "d": ["D ", "E"]})
    assert clean_all(chunk, {"c": "case"}).rows() == [("A", "1", "c", "D"), ("B", "", "", "E")]
