"""Text files and sheets have one rule for footers."""

import pytest

from tests.support.sources import Read, refusal
from twinless.daemon.settings.validation import validate
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError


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
        (["Total", "Source: CRM"], [",Total,10", "", ",Source: CRM,"], "1"),
        (["Source: CRM", "Total"], [",Total,10", "", ",Source: CRM,"], "1"),
        (["Total", "Source: CRM"], ["Bob,2,", ",Source: CRM,"], "12"),
        (["Total", "Source: CRM"], ["Bob,2,"], "12"),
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
        ("Total", [",Total,10", ",Source: CRM,"], 4),
        (["Total", "Page 2"], [",Total,10", "Bob,2,", ",Page 2,"], 4),
    ],
)
def test_a_line_that_could_be_a_row_is_never_passed_over(table, footer, below, line):
    assert f" {line} has an ID and could be a row" in refusal(table(*below), footer=footer)


@pytest.mark.parametrize("footer", [[], ["Total", " "], "\u200b", 101])
def test_a_footer_that_cannot_work(footer):
    with pytest.raises(InputError, match="first words such as"):
        validate(TableSpec, {"source": "/t.csv", "id": "id", "footer": footer})
