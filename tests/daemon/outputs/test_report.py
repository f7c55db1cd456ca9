import json
import os
import shutil
import subprocess
import threading
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

from tests.support.reviews import RUN, review_of
from twinless.daemon.outputs.html import write_report
from twinless.daemon.outputs.html.disclosures import disclosures
from twinless.daemon.outputs.html.wording import share
from twinless.daemon.report import HeldBack

APPROVE = f"twinless approve {RUN}"
THREE = {"parties": ["bank", "shop", "mill"]}
SHARED = {"shared_bags": {"names": {"columns": ["name"], "with": ["mill"]}}}


class Page(HTMLParser):
    """The tags of a page, its words, and the cells of each row of its tables."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.rows, self._words, self._in_cell = set(), set(), [], [], False
        self.feed(html)
        self.text = " ".join("".join(self._words).split())
        self.rows = [[cell.strip() for cell in row] for row in self.rows]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value for name, value in attrs if name in ("src", "href")}
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._words.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.fixture
def people(tmp_path):
    names = ["Ada Rook", "ROOK, Ada", "Ada Rook", *(f"Person {n}" for n in range(3, 200))]
    frame = pl.DataFrame({"id": [f"c{n}" for n in range(200)], "name": names, "note": "private"})
    frame.write_csv(tmp_path / "people.csv")
    return tmp_path / "people.csv"


@pytest.fixture
def page_of(tmp_path):
    def page_of(review):
        write_report(review, tmp_path)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return page_of


def test_a_run(people, page_of):
    job = {
        "columns": ["name"],
        "clean": {"NAME": ["case", "words"]},
        "empty": ["NA"],
        "keep": {"least": "note"},
    }
    asked = {"requested_by": "maria@etl", "request_id": "week-1"}
    figures = {"common": 150, "declared": {"bank": 200, "shop": 1200}, "blank": 7, "protected": 3}
    page = page_of(review_of(people, {1: 0, 2: 0, 9: 8}, job=job, report=asked, **figures))
    for words in (
        "3 duplicates removed",
        "have 150 rows in common. Of these, 3 (2%) match",
        "was only read: the result is in the files kept and removed",
        "gave their name as maria@etl",
        "week-1",
        "“NA” counts as empty",
        "5e" * 32,
    ):
        assert words in page.text
    for row in (
        ["shop", "", "1,200"],
        ["2 rows", "", "1 group"],
        ["3 rows", "", "1 group"],
        ["Stays", "c0", "Ada Rook"],
        ["Removed", "c1", "ROOK, Ada"],
        ["Removed", "c9", "Person 9"],
        ["name", "Ignoring letter case, punctuation and word order"],
        ["Row that stays", "The one with the least note"],
    ):
        assert row in page.rows
    assert {("Blank", "7"), ("Protected", "3")} <= {tuple(row[:2]) for row in page.rows}
    assert APPROVE not in page.text
    assert not any("private" in row for row in page.rows)


def test_a_plan_says_who_must_do_what(people, page_of):
    held = HeldBack(not_approved=2, twin_removed=1, referenced={"orders": 1})
    waits = {"held_back": held, "awaiting": 2, "awaiting_at": ["bank", "shop"]}
    page = page_of(review_of(people, {1: 0, 2: 0, 9: 8}, [2, 9], job={"approve": True}, **waits))
    for words in (
        "1 duplicate removed, 2 waiting",
        "bank has yet to approve 2 removals",
        "The table orders still points at 1 duplicate.",
        "For 1 duplicate, an earlier run removed",
        "shop held duplicates back",
        APPROVE,
    ):
        assert words in page.text
    assert ["Waiting", "c2", "Ada Rook", "private"] in page.rows
    assert ["Removed", "c1", "ROOK, Ada", "private"] in page.rows


@pytest.mark.parametrize(
    ("twins", "settings", "said", "unsaid"),
    [
        ({1: 0}, {"planned": [1], "kind": "dry_run"}, ["Dry run: 1 dup", APPROVE], "undo"),
        ({1: 0}, {"planned": [1], "awaiting_at": ["shop"]}, ["None awaits approval"], "undo"),
        ({1: 0}, {"party": "shop"}, ["keep rule of bank"], "The first in"),
        ({}, {}, ["No duplicates found", "was not changed"], "Groups to check"),
        ({}, {"report": {"names_ids": True}}, ["for named IDs only"], APPROVE),
        (
            {},
            {"rows": 0, "common": 0, "declared": {"bank": 0, "shop": 0}, "notes": ["See `id`."]},
            ["No rows in common", "See id."],
            "Groups to check",
        ),
        (
            {},
            {"kind": "undo", "undoes": "run-1", "restored": 1200, "common": 0},
            ["Undo: 1,200 rows restored", "To undo run run-1", "bank agreed to the undo"],
            "duplicates",
        ),
        (
            {},
            {"kind": "undo", "undoes": "run-1", "declared": {}, "report": {"alone": True}},
            ["at bank alone. The other parties took no part"],
            "parties learned",
        ),
    ],
)
def test_each_outcome(people, page_of, twins, settings, said, unsaid):
    page = page_of(review_of(people, twins, **settings))
    assert [words for words in said if words not in page.text] == []
    assert unsaid not in page.text


def test_a_database_is_named_by_its_table_alone(people, page_of):
    review = review_of(people, {1: 0}, deleted=True)
    database = {"source": "postgresql://me:s3cr3t@db/records", "table": "people"}
    page = page_of(replace(review, job=review.job.model_copy(update=database)))
    assert "archived and deleted from the database table people" in page.text
    assert f"twinless undo {RUN}" in page.text
    assert "s3cr3t" not in page.text


def test_of_many_groups_the_largest_and_those_that_wait_are_shown(people, page_of, tmp_path):
    twins = dict.fromkeys(range(100, 130), 5) | {130: 0, 131: 0}
    twins |= {row: row - 130 for row in range(140, 200)}
    page = page_of(review_of(people, twins, [129, 199]))
    shown = [row[:2] for row in page.rows if row[0] in ("Stays", "Waiting", "Removed")]
    assert shown[:3] == [["Stays", "c5"], ["Waiting", "c129"], ["Removed", "c100"]]
    assert ["Waiting", "c199"] in shown
    assert len(shown) == 4 + 3 + 10 * 2
    assert "and 27 more: 31 rows in this group" in page.text
    assert "10 of the other 60 groups" in page.text
    assert ["11 to 100 rows", "", "1 group"] in page.rows
    samples = json.loads((tmp_path / "samples.json").read_text())
    assert [len(group) for group in samples] == [3, 3, 2]
    assert samples[1][0] == {"id": "c0", "name": "Ada Rook", "note": "private"}


def test_of_a_wide_table_the_columns_that_differ_are_shown(tmp_path, page_of):
    columns = {f"v{n}": ["x" * 5000] * 2 for n in range(20)} | {"last": ["a", "A"]}
    pl.DataFrame({"id": [1, 2], **columns}).write_csv(tmp_path / "wide.csv")
    page = page_of(review_of(tmp_path / "wide.csv", {1: 0}))
    assert ["", "id", "v0", "v1", "v2", "v3", "v4", "last"] in page.rows
    assert ["Removed", "2", *["x" * 99 + "…"] * 5, "A"] in page.rows
    assert "no room here for 15 more compared columns" in page.text


@pytest.mark.parametrize(
    ("job", "fact", "learners"),
    [
        ({}, "shop brought 200 rows", {"bank", "mill"}),
        ({}, "Which rows are duplicates (1)", {"bank", "mill"}),
        ({}, "shop held back", {"bank", "mill"}),
        ({}, "limit allowed", {"bank"}),
        ({}, "The other IDs", set()),
        ({}, "content of shop's cells", set()),
        ({"leader": "shop"}, "keep rule", {"bank", "mill"}),
        ({"align": "open"}, "guessable hash", {"bank"}),
        ({"align": "open", "leader": "shop"}, "The other IDs", set()),
        ({"method": "classic"}, "rows repeat", {"bank", "mill"}),
        (SHARED, "imply", {"mill"}),
        ({"match": "unordered"}, "imply", {"bank", "mill"}),
        ({"match": "unordered", "method": "classic"}, "that it holds too", {"bank"}),
    ],
)
def test_what_each_peer_learned(people, page_of, job, fact, learners):
    review = review_of(people, {1: 0}, job=THREE | job, party="shop")
    (text,) = (text for text, _ in disclosures(review) if fact in text)
    answers = ["Yes" if peer in learners else "No" for peer in ("bank", "mill")]
    assert [text, *answers] in page_of(review).rows


def test_a_share_is_never_rounded_to_nothing_or_to_all():
    shares = [share(part, 100_000) for part in (0, 1, 12_340, 99_999, 100_000)]
    assert shares == ["0%", "under 0.1%", "12.3%", "over 99.9%", "100%"]


@pytest.fixture
def browse(tmp_path):
    """Opens a file of `tmp_path` in Chromium. Gives what it shows, and the paths it asked for."""
    program = os.environ.get("TWINLESS_CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium (`make test` does), or name it in TWINLESS_CHROMIUM"
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=tmp_path)

        def log_request(self, *_):
            asked.append(self.path)

    def browse(name):
        asked.clear()
        flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
        unwanted = ("gpu", "quic", "background-networking", "component-update", "sync")
        flags += [f"--disable-{feature}" for feature in unwanted]
        if os.geteuid() == 0:  # Chromium does not start as root otherwise
            flags.append("--no-sandbox")
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        shown = subprocess.run(
            [program, *flags, "--dump-dom", url], capture_output=True, check=True
        )
        return Page(shown.stdout.decode()), set(asked)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield browse
        server.shutdown()


@pytest.mark.slow
def test_a_browser_shows_markup_as_text_and_makes_no_request(tmp_path, browse):
    image, script = '<img src="/image">', "<script src='/script'></script>"
    cells = [image, script, "</td></table><style>@import '/style';</style>", "{{ 7 * 7 }} &lt;é"]
    path = tmp_path / "<img src=file>.csv"
    pl.DataFrame({"id": cells, image: cells[::-1]}).write_csv(path)
    review = review_of(
        path,
        {1: 0, 2: 0, 3: 0},
        [1, 2, 3],
        job={"empty": [image], "keep": {"least": image}, "clean": {image: "text"}},
        report={"requested_by": script, "request_id": image},
        held_back=HeldBack(referenced={image: 1}),
        notes=[script],
    )
    write_report(review, tmp_path)

    page, asked = browse("report.html")
    assert asked == {"/report.html"}
    assert (page.tags & {"img", "script"}, page.links) == (set(), {"data:,"})
    assert ["", "id", image] in page.rows
    shown = [row[1:] for row in page.rows if row[0] in ("Stays", "Waiting")]
    assert shown == [list(row) for row in zip(cells, cells[::-1], strict=True)]

    # If escaping failed, the page's policy alone would stop requests. Without it, one is seen.
    (tmp_path / "raw.html").write_text(unescape((tmp_path / "report.html").read_text()))
    (tmp_path / "both.html").write_text('<iframe src="/raw.html"></iframe><img src="/control">')
    assert browse("both.html")[1] - {"/favicon.ico"} == {"/both.html", "/raw.html", "/control"}
