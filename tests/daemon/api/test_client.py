import pytest

from tests.support.reports import finished
from twinless.daemon.api import Client, InputError
from twinless.daemon.cli import main


@pytest.fixture
def client(tmp_path):
    main(["init", "bank", "--dir", str(tmp_path)])
    client = Client(tmp_path / "twinless.toml")
    client._client._connect = lambda: pytest.fail("a bad argument must not reach the broker")
    return client


@pytest.mark.parametrize("method", ["approve", "status", "cancel", "undo", "removals"])
def test_an_outcome_is_not_taken_for_a_runs_id(client, method):
    with pytest.raises(InputError, match=r"such as `outcome\.run`, not Summary"):
        list(getattr(client, method)(run=finished().summary))


@pytest.mark.parametrize("method", ["wait", "withdraw"])
def test_a_requests_id_is_not_taken_for_the_request(client, method):
    with pytest.raises(InputError, match="what `submit` returned, not str"):
        getattr(client, method)("request-id")
