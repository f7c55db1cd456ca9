"""The commands that need no broker."""

import json
import os
import re
import signal
import subprocess
import sys
from importlib import metadata

import pytest

from tests.support.manual import DOCS, write_tables
from tests.support.network import TWINLESS, finish
from twinless.daemon.cli import main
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
        ("undo 2027", "no run here starts with"),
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


def test_light_commands_import_no_heavy_library():
    program = """if True:
        import sys
        from twinless.daemon.cli import main
        assert main(["--help"]) == main(["run", "--help"]) == main(["--version"]) == 0
        assert main(["init", "bank"]) == main(["status"]) == 0
        assert not {"aio_pika", "polars", "tenseal", "numpy", "sqlalchemy"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.parametrize("words", [["--help"], ["init", "bank"], ["status"], ["status", "--json"]])
def test_a_closed_pipe_is_quiet(words):
    if words[0] == "status":
        main(["init", "bank"])
    reader, writer = os.pipe()
    os.close(reader)
    process = begin(*words, stdout=writer)
    os.close(writer)
    assert not re.search("error|Error|Exception", finish(process, status=1).stderr)


def test_a_bad_table_gets_status_2_and_no_output(tmp_path):
    (tmp_path / "shop.csv").write_text("id,town\n1,Lyon\n1,Graz\n")
    done = finish(begin(*LOCAL, "--json"), status=2)
    assert json.loads(done.stdout)["failure"]["party"] == "shop"
    assert re.search(r"^error: .*shop\.csv.* line 2, line 3", done.stderr, re.MULTILINE)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_quiet_and_leaves_nothing(tmp_path, number):
    process = begin(*LOCAL, start_new_session=True)
    while process.stderr.readline() not in ("reading\n", ""):
        pass
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert "Traceback" not in finish(process, status=128 + number).stderr
    assert not (tmp_path / "out").exists()


def test_the_demo_removes_what_a_plain_join_would():
    demo = json.loads(finish(begin("demo", "--json")).stdout)
    shop = {row["id"]: row for row in demo["held"]["shop"]}
    first, twins = {}, {}
    for row in demo["held"]["bank"]:
        if row["id"] in shop:
            joint = (*list(row.values())[1:], *list(shop[row["id"]].values())[1:])
            if (kept := first.setdefault(joint, row["id"])) != row["id"]:
                twins[row["id"]] = kept
    assert demo["twins"] == twins != {}
    assert demo["removed"] == {"bank": list(twins), "shop": list(twins)}
    assert demo["values_in_traffic"] == 0 < min(way["bytes"] for way in demo["traffic"])
