import json
import re

import pytest
import typer

from tests.support.reports import RUN, finished
from twinless.daemon.cli import terminal
from twinless.daemon.cli.progress import Pace, show_progress
from twinless.daemon.cli.records import show_record, show_records
from twinless.daemon.cli.summary import show_outcome
from twinless.daemon.report import Failure, HeldBack, Progress
from twinless.protocol.errors import Reason

REMOVED = "Removed 100 of 1,500 common rows at every party"


def running(stage, done=0, total=0, failure=None):
    changes = {"status": "running", "stage": stage, "summary": None, "ended": None}
    changes |= {"progress": Progress(done=done, total=total), "failure": failure}
    return finished().model_copy(update=changes)


def words(text):
    return [line.split() for line in text.splitlines()]


def test_the_summary_has_counts_stages_a_histogram_and_notes(capsys):
    sizes = {2: 40, 6: 1, 10: 1, 11: 1, 100: 1, 101: 1}
    show_outcome(finished(groups=45, group_sizes=sizes, notes=["Mind this."]), as_json=False)
    text = capsys.readouterr().out
    assert text.startswith("Removed 100 of 1,500 common rows at every party.")
    assert ["tagging", "1", "min", "15", "s", "2.5", "MB", "0", "B"] in words(text)
    bars = [line[:2] for line in words(text) if line and "■" in line[-1]]
    assert bars == [["2", "40"], ["6-10", "2"], ["11-100", "2"], ["101-1,000", "1"]]
    assert "Note: Mind this." in text


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        ({"kind": "dry_run"}, "Dry run: would remove 100"),
        (
            {"output": "/out/7"},
            f"{REMOVED}.\nThe source at bank was only read. The result is in /out/7",
        ),
        ({"deleted": True}, f"{REMOVED}.\nThe rows are archived and deleted from bank's table."),
        ({"removed": 0}, "No duplicates among 1,500"),
        ({"removed": 0, "common": 0, "rows": 0}, "The parties have no IDs in common"),
    ],
)
def test_the_first_line_says_what_happened(capsys, figures, verdict):
    show_outcome(finished(**figures), as_json=False)
    assert capsys.readouterr().out.startswith(verdict)


def test_a_plan_gives_every_count_and_says_who_must_act(capsys):
    held = HeldBack(not_approved=7, twin_removed=1, referenced={"orders": 2})
    plan = {"planned": 9, "awaiting": 9, "awaiting_at": ["bank", "shop"], "held_back": held}
    aside = {"blank": 3, "protected": 4, "still_removed": 5, "no_longer_duplicates": 6}
    with pytest.raises(typer.Exit) as caught:
        show_outcome(finished(**plan, **aside), as_json=False)
    text = capsys.readouterr().out
    assert caught.value.exit_code == 3
    assert text.startswith(f"{REMOVED}; 9 duplicates held back by bank and shop.")
    counts = {"not approved": 7, "referenced": 2, "twin removed": 1, "blank": 3, "protected": 4}
    for name, rows in (counts | {"still removed": 5, "back in kept": 6}).items():
        assert re.search(rf"^  {name} +{rows} \(", text, re.MULTILINE), name
    steps = text.partition("What to do next")[2]
    for step in ("orders points at 2 duplicates", "bank must approve 7", "shop must act"):
        assert step in steps
    assert ["twinless", "approve", RUN] in words(steps)


@pytest.mark.parametrize("reason", Reason)
def test_a_failed_run_says_why_in_words_and_keeps_its_counts(capsys, reason):
    failure = Failure(reason=reason, party="shop", text="Do this.")
    known = {"status": "failed", "declared": {"bank": 7, "shop": 6}, "common": 5, "names_ids": True}
    show_record(running(None, failure=failure).model_copy(update=known))
    text = capsys.readouterr().out
    assert re.match(r"The run failed: [\w' ]*shop[\w' ]*\.\nDo this\.", text)
    assert re.search(r"asked for +named IDs\n.*\n +rows +7 at bank, 6 at shop\n +common +5", text)


def test_a_run_past_max_removed_shows_the_share(capsys):
    failure = Failure(reason=Reason.REFUSED, party="shop", text="Do this.", share=0.35)
    show_record(running(None, failure=failure).model_copy(update={"status": "failed"}))
    text = capsys.readouterr().out
    assert "shop's max_removed" in text
    assert "up to 35% of the common rows" in text


def test_cells_stay_text_and_fit_the_screen(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(terminal.out, "_width", 80)
    row = {"id": "[red]:smile:", "\x1b[2J": "\x1b]0;x\x07\u202e\n", "wide": "東" * 99}
    row |= {f"column{number}": "value" for number in range(30)}
    (tmp_path / "samples.json").write_text(json.dumps([[row, row]]))
    show_outcome(finished(output=str(tmp_path)), as_json=False)
    text = capsys.readouterr().out.partition("Sample groups")[2]
    assert "[red]:smile:" in text
    assert r"\x1b]0;x\x07\u202e\n" in text
    assert all(line.isprintable() for line in text.splitlines())
    assert terminal.widest(text.splitlines()) <= 80
    assert "not shown" in text


def test_json_has_the_summary_on_top_and_no_cells(capsys, tmp_path):
    (tmp_path / "samples.json").write_text('[[{"a": "Lyon"}]]')
    show_outcome(finished(output=str(tmp_path)), as_json=True)
    text = capsys.readouterr().out
    assert json.loads(text).items() >= {"status": "done", "run": RUN, "removed": 100}.items()
    assert "Lyon" not in text


def test_wide_and_no_break_spaces_are_not_spelt_out():
    assert terminal.printable("a\u3000b\xa0c\u2028") == "a\u3000b\xa0c\\u2028"


def test_a_failure_is_printed_as_json_and_ends_the_command(capsys):
    failure = Failure(reason=Reason.ABSENT, party="shop", text="shop is away.")
    report = running(None, failure=failure).model_copy(update={"status": "failed"})
    with pytest.raises(typer.Exit) as caught:
        show_outcome(report, as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out)["failure"]["reason"] == "absent"
    assert (err, caught.value.exit_code) == ("error: shop is away.\n", 1)


def test_the_pace_belongs_to_the_current_stage():
    pace = Pace(iter([0, 100, 110, 111]).__next__)
    pace.update(running("tagging", 0, 5000))
    assert pace.figures() == "0% of 5,000"
    pace.update(running("tagging", 1000, 5000))
    assert pace.figures() == "20% of 5,000, 100 rows/s, 40.0 s left"
    pace.update(running("voting"))
    assert pace.figures() == ""


def test_without_a_terminal_progress_is_a_line_a_stage(capsys):
    stuck = running("committing", failure=Failure(reason=Reason.LOCAL, party="bank", text="Full."))
    with show_progress() as show:
        for report in (running("reading"), running("tagging", 1, 4), stuck, stuck, finished()):
            show(report)
    assert capsys.readouterr() == (
        "",
        "reading\ntagging: 25% of 4\nTrying again: Full.\ncommitting\n",
    )


def test_records_show_runs_under_way(capsys):
    show_records([running("tagging", 1, 4), finished(deleted=True)])
    assert words(capsys.readouterr().out)[1:] == [
        [RUN, "customers", "bank", "tagging", "25%"],
        [RUN, "customers", "bank", "done,", "100", "removed"],
    ]
    show_record(running("committing", failure=Failure(reason="local", party="bank", text="Full.")))
    assert capsys.readouterr().out.startswith("committing, retrying\nTrying again: Full.")
