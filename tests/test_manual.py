"""The manual as a whole. Examples that need daemons or databases run beside those tests."""

import re
import shlex
import subprocess
import tomllib

import numpy as np
import polars as pl
import pytest
import typer

from tests.support.manual import DOCS, examples, shell
from tests.support.network import TWINLESS
from twinless.daemon.cli.app import app
from twinless.daemon.settings.config import Config, Job
from twinless.protocol.run.states import FOLLOWER_MOVES, LEADER_MOVES, State

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@every_page
def test_commands_and_their_options_exist(page):
    commands = typer.main.get_command(app).commands
    for script in examples(page, "sh"):
        for line in re.findall(
            r"(?m)(?:^|bin/)twinless ([a-z][^>#\n]*)", script.replace("\\\n", "")
        ):
            name, *words = shlex.split(line)
            known = {option for parameter in commands[name].params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known


@every_page
def test_settings_are_valid(page):
    party = {"name": "bank", "key": "bank.key", "broker": "amqp://localhost"}
    job = {"parties": ["bank", "shop"], "match": "ordered", "source": "a.csv", "id": "id"}
    for settings in map(tomllib.loads, examples(page, "toml")):
        of_party = settings.keys() <= Config.model_fields.keys()
        assert Config(**party | settings) if of_party else Job(**job | settings)


def write_customers(folder, people):
    """Row n is the person `people[n]`. The shop has the rows in another order, and lacks ten."""
    draw = np.random.default_rng(0)
    income, spend = draw.integers(10_000, 99_999, (2, max(people) + 1))[:, people]
    ids = np.arange(len(people))
    bank = {"id": ids, "income": income, "defaulted": (spend > income).astype(int)}
    shop = pl.DataFrame({"id": ids, "spend": spend})[10:]
    shop.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "shop.csv")
    return pl.DataFrame(bank)


@pytest.mark.slow
def test_the_training_recipe_learns_what_needs_both_parties_columns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_customers(tmp_path, [*range(200), *range(50, 70)]).write_csv("bank.csv")
    shell(examples("recipes.md", "sh")[1], tmp_path)
    names = {}
    exec(examples("recipes.md", "python")[0], names)
    assert len(names["shop"]) == 190
    assert float(capsys.readouterr().out.split()[-1]) >= 0.95


@pytest.mark.slow
def test_the_leak_recipe_finds_the_test_rows_with_a_training_twin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # Rows 10 to 19 and 30 are for testing. 11 has twins in both splits, 12 only among its own.
    bank = write_customers(tmp_path, [*range(13), 12, 11, *range(15, 30), 25, 11, 26])
    tested = pl.col("id").is_in([*range(10, 20), 30])
    bank.with_columns(
        split=pl.when(tested).then(pl.lit("test")).otherwise(pl.lit("train"))
    ).write_csv("bank.csv")
    exec(examples("recipes.md", "python")[1], {})
    assert capsys.readouterr().out.endswith(": 11 14 30\n")


@pytest.mark.slow
def test_the_brokers_examples_print_definitions(tmp_path):
    stand_ins = f'twinless() {{ {shlex.join(TWINLESS)} "$@"; }}; rabbitmqctl() {{ test -s "$2"; }}'
    for script in examples("broker.md", "sh"):
        subprocess.run(["bash", "-ec", f"{stand_ins}\n{script}"], cwd=tmp_path, check=True)
        assert "twinless.bank.to.shop" in (tmp_path / "definitions.json").read_text()


def test_the_state_diagram_is_the_table_of_moves():
    (diagram,) = examples("protocol.md", "mermaid")
    drawn = set(re.findall(r"(\w+) --> (\w+)", diagram))
    moves = [*LEADER_MOVES.items(), *FOLLOWER_MOVES.items()]
    legal = {(state, target) for (state, _), target in moves if state is not target}
    assert drawn <= legal
    described = {State.ABORTING, State.GREETING, State.REJOINING}
    assert {target for _, target in legal - drawn} == described


def test_the_claims_name_code_that_exists():
    table = (DOCS / "protocol.md").read_text().partition("to the code")[2].partition("\n## ")[0]
    source = "".join(path.read_text() for path in ROOT.glob("[dp]*/**/*.py"))
    names = set(re.findall(r"`([\w.]+)`", table.partition("---")[2]))
    assert len(names) > 10
    for name in {part for dotted in names for part in dotted.split(".")}:
        assert re.search(rf"(class|def) {name}\b|^    {name}:", source, re.MULTILINE), name
