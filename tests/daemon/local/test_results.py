import json

import polars as pl
import pytest

from tests.support.reports import finished
from twinless.daemon.local import results
from twinless.daemon.local.jobs import JOB
from twinless.daemon.outputs.folder import OutputFolder
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError


def tables(**sources):
    return {party: TableSpec(source=str(path), id="id") for party, path in sources.items()}


def deliver(out, **sources):
    with results.scratch_in(out) as scratch:
        for party, source in sources.items():
            (scratch / party).mkdir()
            for name in (f"kept{source.suffix}", f"removed{source.suffix}", "summary.json"):
                (scratch / party / name).touch()
        made = {party: scratch / party for party in sources}
        summary = finished().summary.model_copy(update={"job": JOB})
        results.deliver(summary, made, tables(**sources), out)


def test_a_run_replaces_an_earlier_ones_files_and_no_others(tmp_path):
    out, csv = tmp_path / "out", tmp_path / "t.csv"
    deliver(out, a=csv, b=csv, c=csv, d=csv)
    (out / "a/kept.xlsx").touch()
    deliver(out, a=tmp_path / "t.tsv", b=csv, e=out / "c/kept.csv")

    written = json.loads((out / "summary.json").read_text())["files"]
    assert written == [
        f"{party}/{part}.{suffix}"
        for party, suffix in [("a", "tsv"), ("b", "csv"), ("e", "csv")]
        for part in ("kept", "removed")
    ]
    left = {str(path.relative_to(out)) for path in out.rglob("*")} - set(written)
    assert left == {*"abce", "a/kept.xlsx", "c/kept.csv", "summary.json"}


@pytest.mark.parametrize("text", ["", "[]", '{"files": ["summary.json"]}'])
@pytest.mark.parametrize("name", ["summary.json", "groups.csv", "a/kept.csv", "a/report.html"])
def test_a_users_file_with_the_name_of_a_result_is_refused_before_the_run(tmp_path, name, text):
    (tmp_path / "a").mkdir()
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}, which is not from an earlier run"):
        results.check_room(tables(a="a.csv"), tmp_path)


def test_a_result_that_the_user_saved_in_another_format_is_never_replaced(tmp_path):
    deliver(tmp_path, a=tmp_path / "a.csv")
    (tmp_path / "a/kept.xlsx").write_text("mine")
    (tmp_path / "plan.csv").write_text("mine")
    results.check_room(tables(a="a.csv"), tmp_path)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=r"kept\.xlsx, which is not from an earlier run"):
        deliver(tmp_path, a=tmp_path / "a.xlsx")
    assert set(tmp_path.rglob("*")) == before
    assert (tmp_path / "a/kept.xlsx").read_text() == "mine"


def test_a_summary_cannot_have_a_file_outside_the_results_deleted(tmp_path):
    (tmp_path / "kept.csv").touch()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.json").write_text('{"job": "local", "files": [1, "../kept.csv"]}')
    deliver(tmp_path / "out", a=tmp_path / "a.csv")
    assert (tmp_path / "kept.csv").exists()


def test_only_the_folders_made_for_a_failed_run_go(tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(KeyError), results.scratch_in(tmp_path / "mine/new/out"):
        raise KeyError
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


@pytest.mark.parametrize(
    ("out", "complaint"),
    [
        (".", "bank is not a folder"),
        ("dangling", "dangling is not a folder"),
        ("caf\udce9", "not plain UTF-8"),
        ("old", "would overwrite"),
    ],
)
def test_a_place_that_cannot_take_the_results_is_refused(tmp_path, out, complaint):
    (tmp_path / "bank").touch()
    (tmp_path / "dangling").symlink_to("nowhere")
    with pytest.raises(InputError, match=complaint):
        results.check_room(tables(bank=tmp_path / "old/bank/kept.csv"), tmp_path / out)


@pytest.mark.parametrize("name", ["groups.csv", "bank/groups.csv", "bank/aligned.csv"])
def test_the_results_overwrite_no_list_of_protected_rows(tmp_path, name):
    with pytest.raises(InputError, match="would overwrite"):
        results.check_room(tables(bank="bank.csv"), tmp_path, protect=tmp_path / name)


def test_a_partys_name_may_hold_any_space_but_no_control_character():
    results.check_names(tables(**{"顧客\u3000一覧": "a.csv", "n°\xa01": "b.csv"}))
    with pytest.raises(InputError, match="cannot name"):
        results.check_names(tables(**{"a\nb": "a.csv"}))


@pytest.mark.parametrize(
    "header", ["site,n,kept_site,kept_n", "id,kept_id,kept_kept_id,kept_kept_kept_id"]
)
def test_the_pairs_of_an_id_of_several_columns_have_distinct_names(tmp_path, header):
    folder, names = OutputFolder(tmp_path, "run"), header.split(",")[:2]
    folder.staging.mkdir()
    rows, twins = (pl.DataFrame([row], names, orient="row") for row in (["a", "2"], ["b", "1"]))
    folder.write_pairs("groups.csv", rows, twins)
    assert (folder.staging / "groups.csv").read_text() == f"{header}\na,2,b,1\n"
