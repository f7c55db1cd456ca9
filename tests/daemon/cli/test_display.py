import json

import pytest
import typer

from tests.support.reports import RUN, finished
from twinless.daemon.cli import terminal
from twinless.daemon.cli.progress import Pace, show_progress
from twinless.daemon.cli.records import show_record, show_records
from twinless.daemon.cli.summary import show_outcome
from twinless.daemon.report import Failure, Progress
from twinless.protocol.errors import Reason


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
        ({"dry_run": True}, "Dry run: would remove 100"),
        ({"removed": 0}, "No duplicates among 1,500"),
        ({"removed": 0, "common": 0, "rows": 0}, "The parties have no IDs in common"),
    ],
)
def test_the_first_line_says_what_happened(capsys, figures, verdict):
    show_outcome(finished(**figures), as_json=False)
    assert capsys.readouterr().out.startswith(verdict)


def test_cells_stay_text_and_fit_the_screen(capsys, monkeypatch):
    monkeypatch.setattr(terminal.out, "_width", 80)
    row = {"id": "[red]:smile:", "\x1b[2J": "\x1b]0;x\x07\u202e\n", "wide": "東" * 99}
    row |= {f"column{number}": "value" for number in range(30)}
    show_outcome(finished().model_copy(update={"samples": [[row, row]]}), as_json=False)
    text = capsys.readouterr().out
    assert "[red]:smile:" in text
    assert r"\x1b]0;x\x07\u202e\n" in text
    assert all(line.isprintable() for line in text.splitlines())
    assert terminal.widest(text.splitlines()) <= 80
    assert "not shown" in text


def test_json_has_the_summary_on_top_and_no_cells(capsys):
    show_outcome(finished().model_copy(update={"samples": [[{"a": "cell"}]]}), as_json=True)
    text = capsys.readouterr().out
    assert json.loads(text).items() >= {"status": "done", "run": RUN, "removed": 100}.items()
    assert "cell" not in text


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
    show_records([running("tagging", 1, 4), finished()])
    assert words(capsys.readouterr().out)[1:] == [
        [RUN, "customers", "bank", "tagging", "25%"],
        [RUN, "customers", "bank", "done,", "100", "removed"],
    ]
    show_record(running("committing", failure=Failure(reason="local", party="bank", text="Full.")))
    assert capsys.readouterr().out.startswith("committing, retrying\nTrying again: Full.")
