"""The commands that need no broker."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from importlib import metadata
from unittest.mock import AsyncMock

import pytest

from tests.support.manual import DOCS, write_tables
from tests.support.network import TWINLESS, finish
from twinless.daemon.cli import main
from twinless.daemon.local.demo import Demo
from twinless.daemon.report import Failure
from twinless.daemon.settings.loading import load_config, load_key
from twinless.protocol.crypto.identity import SecretKey

LOCAL = ["local", "bank.csv", "shop.csv", "--id", "id", "--match", "ordered", "--out", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tables(tmp_path)


def begin(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*TWINLESS, *words], **pipes | options)


def test_init_writes_a_private_key_and_a_configuration_that_loads(tmp_path, capsys):
    assert main(["init", "bank", "--dir", "a/b"]) == 0
    path = tmp_path / "a/b/twinless.toml"
    config = load_config(path)
    assert capsys.readouterr().out == f"{load_key(config).public}\n"
    assert config.key.stat().st_mode & 0o777 == 0o600

    written, shop = path.read_text(), str(SecretKey.generate().public)
    path.write_text(f'{written}workers = 1\n[peers]\nshop = "{shop}"\n')
    assert load_config(path).peers == {"shop": shop}

    finished = re.sub(r"^# (?=\[|[\w.]+ = )", "", written, flags=re.MULTILINE)
    path.write_text(finished.replace("twinless1...", shop))
    assert load_config(path).jobs["customers"].parties == ("bank", "shop")


def test_init_overwrites_nothing(tmp_path, capsys):
    assert main(["init", "bank"]) == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["init", "bank"]) == main(["init", "shop"]) == main(["init", "../up"]) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "words", ["--config a/twinless.toml --json status", "status --json --config a/twinless.toml"]
)
def test_shared_options_stand_before_or_after_the_command(capsys, words):
    main(["init", "bank", "--dir", "a"])
    capsys.readouterr()
    assert main(words.split()) == 0
    assert capsys.readouterr().out == "[]\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("stauts", "Did you mean 'status'?"),
        ("init mill --dir bank.csv", "Choose another --dir"),
        ("run", "See `twinless run --help`"),
        ("run customers", "no job customers"),
        ("status 2027", "no run here starts with"),
        ("undo 2027 --alone", "no run here starts with"),
        ("approve 2027", "no run here starts with"),
        ("removals --run 2027", "no run here starts with"),
        ("removals --run 2027 --follow", "not both"),
        ("explain 3", "there is no journal"),
        ("run customers --timeout 0", "above 0"),
        ("run customers --timeout nan", "above 0"),
        ("local bank.csv shop.csv --id id --match ordered --dry-run --protect x", "no file x"),
        (f"{' '.join(LOCAL)} --protect bank.csv --protect shop.csv", "--protect takes one file"),
        (f"{' '.join(LOCAL)} --ids bank.csv --ids shop.csv", "--ids takes one file"),
        ("local a.db shop.csv --id id --match ordered --dry-run --clean v=case", "Export the"),
        ("serve --config none.toml", "no configuration at none.toml"),
        ("local bank.csv shop.csv --id id --out out", "error: missing option '--match'"),
        ("local bank.csv shop.csv --id id --match ordered", "error: missing option '--out'"),
        ("local bank.csv /dev/null --id id --match ordered --dry-run", "a pipe or a device"),
        ("local bank.csv shop.csv --id id --match ordered --out shop.csv/o", "not a folder"),
        ("broker-config mill farm", "TWINLESS_PASSWORD_MILL"),
        ("broker-config --shovel amqps://u:hunter2@mq?a=b", "--shovel PEER=URL"),
    ],
)
def test_bad_usage_gets_two_lines_and_status_2(capsys, words, complaint):
    main(["init", "bank"])
    capsys.readouterr()
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines()) <= 2, "hunter2" in err) == ("", True, False)
    assert complaint in err

    assert main([*words.split(), "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    failure = Failure.model_validate(result["failure"] | {"party": ""})
    assert (result["status"], failure.bad_input) == ("failed", True)
    assert failure.text.split() == err.split()[1:]


def test_a_fault_shows_neither_a_traceback_nor_its_text(capsys, monkeypatch):
    monkeypatch.setattr(SecretKey, "generate", lambda: int("hunter2"))
    assert main(["init", "bank"]) == 1
    assert re.fullmatch(
        r"error: an unexpected ValueError at \S+ Please.*\n", capsys.readouterr().err
    )


def test_version_and_help(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"twinless {metadata.version('twinless')}\n"
    assert main(["--help"]) == 0
    helped = re.findall(r"^  ([a-z-]+)  +[A-Z]", capsys.readouterr().out, re.MULTILINE)
    documented = re.findall(r"^## (.+)", (DOCS / "commands.md").read_text(), re.MULTILINE)
    assert "broker-config" in documented
    assert set(documented) <= set(helped)
    assert main([]) == 2


@pytest.mark.slow
def test_light_commands_import_no_heavy_library():
    program = """if True:
        import sys
        from twinless.daemon.cli import main
        assert main(["--help"]) == main(["run", "--help"]) == main(["--version"]) == 0
        assert main(["init", "bank"]) == main(["status"]) == 0
        assert not {"aio_pika", "polars", "tenseal", "numpy", "sqlalchemy"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("words", [["--help"], ["init", "bank"], ["status"], ["status", "--json"]])
def test_a_closed_pipe_is_quiet(words):
    if words[0] == "status":
        main(["init", "bank"])
    reader, writer = os.pipe()
    os.close(reader)
    process = begin(*words, stdout=writer)
    os.close(writer)
    assert not re.search("error|Error|Exception", finish(process, status=1).stderr)


@pytest.mark.slow
def test_a_bad_table_gets_status_2_and_no_output(tmp_path, twinless):
    (tmp_path / "shop.csv").write_text("id,town\n1,Lyon\n1,Graz\n")
    done = twinless(*LOCAL, "--json", status=2)
    assert json.loads(done.stdout)["failure"]["party"] == "shop"
    assert re.search(r"^error: .*shop\.csv.* line 2, line 3", done.stderr, re.MULTILINE)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_advice_about_a_setting_ends_with_its_option(tmp_path, twinless):
    (tmp_path / "shop.csv").write_text("id,town\n98,Lyon\n99,Graz\n")
    assert twinless(*LOCAL, status=1).stderr.endswith("`min_common` as --min-common SHARE.\n")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_quiet_and_leaves_nothing(tmp_path, number):
    process = begin(*LOCAL, start_new_session=True)
    while process.stderr.readline() not in ("reading\n", ""):
        pass
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert "Traceback" not in finish(process, status=128 + number).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_local_dry_run_leaves_a_plan_beside_the_earlier_results(tmp_path, twinless):
    def results():
        files = (path for path in (tmp_path / "out").rglob("*") if path.is_file())
        return {str(path.relative_to(tmp_path / "out")): path.read_text() for path in files}

    (tmp_path / "bank.csv").write_text("id,born\n1,84\n2,84\n3,84\n4,90\n5,90\n6,70\n")
    (tmp_path / "shop.csv").write_text("id,town\n5,NA\n4,NA\n3,Lyon\n2,Lyon\n1,Lyon\n")
    (tmp_path / "different.txt").write_text("2\n")
    said = twinless(*LOCAL, "--aligned", "--empty", "NA", "--protect", "different.txt").stdout
    assert f"Your files were only read. The result is in {tmp_path / 'out'}\n" in said
    assert re.search(r"protected +1 ", said)
    assert "shop has no value in 2 of the common rows" in said
    assert re.search(r"remove +3 +84", said)
    before = results()
    assert before["groups.csv"] == before["shop/groups.csv"] == "id,kept_id\n3,1\n"
    assert before["shop/aligned.csv"] == "id,town\n1,Lyon\n2,Lyon\n4,NA\n5,NA\n"
    assert before["bank/aligned.csv"] == "id,born\n1,84\n2,84\n4,90\n5,90\n"
    assert "1 duplicate removed" in before["shop/report.html"]

    said = twinless(*LOCAL, "--dry-run", "--empty", "NA", "--blank-rows", "match").stdout
    after = results()
    assert {name: text for name, text in after.items() if "dry-run/" not in name} == before
    assert after["dry-run/plan.csv"] == "id,kept_id\n2,1\n3,1\n5,4\n"
    assert "3 duplicates found" in after["dry-run/shop/report.html"]
    assert "approve" not in after["dry-run/shop/report.html"] + said.replace(str(tmp_path), "")


@pytest.mark.slow
def test_the_demo_removes_what_a_plain_join_would_and_shows_equal_rows_blinded(
    twinless, monkeypatch
):
    demo = json.loads(twinless("demo", "--json").stdout)
    shop = {row["id"]: row for row in demo["held"]["shop"]}
    first, twins = {}, {}
    for row in demo["held"]["bank"]:
        if row["id"] in shop:
            joint = (*list(row.values())[1:], *list(shop[row["id"]].values())[1:])
            if (kept := first.setdefault(joint, row["id"])) != row["id"]:
                twins[row["id"]] = kept
    assert demo["twins"] == twins != {}
    assert demo["removed"] == {"bank": list(twins), "shop": list(twins)}
    assert min(way["bytes"] for way in demo["traffic"]) > 0

    result = Demo.model_validate(demo)
    ids, equal = result.largest_group()
    assert len(ids) == len(equal) == 3
    assert sorted(Counter(row.tag for row in result.blinded).values())[-2:] == [2, 3]
    assert len({row.tag for row in result.blinded}) == len(first)
    assert len({it for row in result.blinded for it in (row.query, row.answer)}) == 2 * 10

    monkeypatch.setattr("twinless.daemon.local.demo.run_demo", AsyncMock(return_value=result))
    shown = twinless("demo").stdout
    assert all(row.query[:14] in shown for row in equal)
    assert "3. What was removed" in shown
