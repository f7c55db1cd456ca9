import pytest

from twinless.daemon.control.id_list import read_ids
from twinless.daemon.control.messages import MAX_REQUEST_IDS
from twinless.protocol.errors import InputError

ONE, TWO = ["Customer ID"], ["site", "number"]


@pytest.mark.parametrize(
    ("data", "columns", "ids"),
    [
        (b"007\nNA", ONE, ["007", "NA"]),
        (b"\xef\xbb\xbf\r\n customer id \r\n1\r\n\r\n  \r\n2\r\n", ONE, ["1", "2"]),
        (b"1\r2\r", ONE, ["1", "2"]),
        (b'"Customer ID"\n"a,b"\nc,d;e\n5" nail\n', ONE, ["a,b", "c,d;e", '5" nail']),
        (b"name;Customer ID\nx;1\n;\ny;2\n", ONE, ["1", "2"]),
        (b'a,1\n"b,c",2\n', TWO, [["a", "1"], ["b,c", "2"]]),
        (b"a\t1\n", TWO, [["a", "1"]]),
        (b"Number;Site\n1;a\n", TWO, [["a", "1"]]),
    ],
)
def test_ids_are_read_as_people_save_them(tmp_path, data, columns, ids):
    (tmp_path / "ids").write_bytes(data)
    assert read_ids(tmp_path / "ids", columns) == ids


@pytest.mark.parametrize(
    ("data", "columns", "complaint"),
    [
        (b"", ONE, "names no IDs"),
        (b"\xef\xbb\xbfCustomer ID\r\n\r\n", ONE, "names no IDs"),
        ("1\n".encode("utf-16"), ONE, "not UTF-8"),
        (b'"1\n2\n', ONE, "not a list of IDs"),
        (b"a,1\n\nb\n", TWO, "line 3 should have 2"),
        pytest.param(b"1\n" * (MAX_REQUEST_IDS + 1), ONE, "Name fewer", id="too many"),
        (None, ONE, "cannot read"),
    ],
)
def test_a_list_that_cannot_be_used_is_refused(tmp_path, data, columns, complaint):
    if data is not None:
        (tmp_path / "ids").write_bytes(data)
    with pytest.raises(InputError, match=complaint):
        read_ids(tmp_path / "ids", columns)
