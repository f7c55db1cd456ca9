from pathlib import Path

import pytest

from twinless.daemon.cli.table_options import table_specs
from twinless.daemon.local.stems import name_parties
from twinless.daemon.tables.spec import DateCleaning, Greatest, NumberCleaning, PhoneCleaning
from twinless.protocol.errors import InputError

OPTIONS = ("columns", "bags", "clean", "empty", "encoding", "separator", "quote", "footer", "sheet")


@pytest.fixture
def specs(tmp_path):
    (tmp_path / "a.csv").write_text('id,Home,"x,y",at:work\n')
    (tmp_path / "b.csv").write_text("id,mobile,born\n")

    def specs(keep="first", **options):
        parties = name_parties([tmp_path / "a.csv", tmp_path / "b.csv"])
        return table_specs(
            parties, dict.fromkeys(OPTIONS) | {"id": ["id"]} | options, keep
        ).values()

    return specs


def test_a_repeated_footer_is_a_list(specs):
    a, b = specs(footer=["a:Total", "a:Source: CRM", "b:2"])
    assert (a.footer, b.footer) == (("Total", "Source: CRM"), 2)


def test_parties_are_named_after_their_stems():
    files = map(Path, ["a/data.csv", "b/Data.csv.gz", "data-2.parquet", "my shop.v2.xlsx"])
    assert list(name_parties(files)) == ["data", "Data-2", "data-2-2", "my shop.v2"]


def test_an_aimed_value_beats_a_shared_one(specs):
    a, b = specs(id=["id", "b:site, number"], separator=["a.csv:tab"], encoding=["cp1252"])
    assert (a.id, a.separator, a.encoding) == ("id", "\t", "cp1252")
    assert (b.id, b.separator, b.encoding) == (("site", "number"), None, "cp1252")


def test_a_column_counts_in_the_files_that_have_it(specs):
    a, b = specs(
        columns=['home,"x,y",mobile', "at:work", "b:born"],
        bags=["phones=home,mobile", "a:phones=at:work"],
        clean=["home=digits", "at:work=digits", "born=date=%d.%m.%Y", "a:x,y=number=,"],
        keep="greatest=home",
    )
    assert (a.columns, b.columns) == (("home", "x,y", "at:work"), ("mobile", "born"))
    assert (a.bags, b.bags) == ({"phones": ("home", "at:work")}, {"phones": ("mobile",)})
    assert (a.clean["home"], a.clean["at:work"]) == (("digits",), ("digits",))
    assert (len(a.clean), a.clean["x,y"]) == (3, (NumberCleaning(number=","),))
    assert b.clean == {"born": (DateCleaning(date="%d.%m.%Y"),)}
    assert (a.keep, b.keep) == (Greatest(greatest="home"), "first")


def test_repeated_cleanings_chain(specs):
    dates = ["born=date=%d.%m.%Y", "born=date=%d/%m/%Y"]
    clean = ["home=case", "HOME=words", "mobile=digits", "b:mobile=phone=GB", *dates]
    a, b = specs(clean=clean, empty=["NA,n/a", "b:-"])
    assert a.clean == {"home": ("case", "words")}
    assert b.clean["mobile"] == ("digits", PhoneCleaning(phone="GB"))
    assert b.clean["born"] == (DateCleaning(date=("%d.%m.%Y", "%d/%m/%Y")),)
    assert (a.empty, b.empty) == (("NA", "n/a"), ("NA", "n/a", "-"))


@pytest.mark.parametrize(
    ("shared", "own", "steps"),
    [
        ("case", "accents", ("case", "accents")),
        ("date=%d/%m/%Y", "date=%m/%d/%Y", (DateCleaning(date="%m/%d/%Y"),)),
        ("number", "number=,", (NumberCleaning(number=","),)),
        ("case", "text", ("text",)),
        ("case", "none", ("none",)),
        ("none", "case", ("case",)),
    ],
)
def test_a_partys_own_cleaning_follows_the_shared_one(specs, shared, own, steps):
    a, _ = specs(clean=[f"a:home={own}", f"home={shared}"])
    assert a.clean == {"home": steps}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"id": ["a:id"]}, "Add --id b:COLUMN"),
        ({"clean": ["hmoe=digits"]}, "no file has a column 'hmoe'"),
        ({"columns": ["home"]}, "b.csv has none of --columns"),
        ({"clean": ["home=lower"]}, "write COLUMN=KIND"),
        ({"bags": ["home,mobile"]}, "write NAME=COLUMN"),
        ({"bags": ["b=home,at:work"], "clean": ["home=case"]}, "^the columns of `bags.b`"),
        ({"keep": "newest"}, "write first, last"),
        ({"sheet": ["one", "two"]}, "two values for one file"),
    ],
)
def test_a_mistaken_option_is_explained(specs, options, complaint):
    with pytest.raises(InputError, match=complaint):
        specs(**options)
