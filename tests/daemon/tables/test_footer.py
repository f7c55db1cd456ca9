"""Text files and sheets have one rule for footers."""

import pytest

from tests.support.sources import Read, refusal


@pytest.fixture
def table(lines):
    """Saves a table of one row, with these lines below it."""
    return lambda *below: lines("name,id,city", "Ann,1,a", *below)


@pytest.mark.parametrize(
    ("footer", "below", "ids"),
    [
        ("Total", ["Totally Ltd,2,b", "Bob,3,"], "123"),
        ("Total", ["Total Care Ltd,2,b", "Bob,3,", "Total: 3,,9", "Printed today"], "123"),
        ("Total", [",Total,9", "Printed today,,"], "1"),
        ("Total, 1", ["Total,1,9"], "1"),
        ("---", ["------", "End"], "1"),
        (2, ["Bob,2,", "Total,,9", "(2 rows affected)"], "12"),
    ],
)
def test_a_footer_is_passed_over(table, footer, below, ids):
    assert Read(table(*below), footer=footer).ids == list(ids)


@pytest.mark.parametrize(
    ("footer", "below", "line"),
    [
        ("Total", ["Total Care Ltd,2,b", "Bob,3,"], 3),
        ("Total", ["Total,2,b"], 3),
        ("Total", [",Total Care,b"], 3),
        ("Total", ["Total,,9", ",3,"], 4),
        (2, ["Bob,2,", "End"], 3),
    ],
)
def test_a_line_that_could_be_a_row_is_never_passed_over(table, footer, below, line):
    assert f" {line} has an ID and could be a row" in refusal(table(*below), footer=footer)
