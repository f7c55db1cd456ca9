import pytest

from twinless.protocol.errors import TwinlessError
from twinless.protocol.parties import Parties
from twinless.protocol.run import limits
from twinless.protocol.run.params import RunParams
from twinless.protocol.wire.control import Purpose


def params(names_ids=False, **settings):
    purpose = Purpose(job="job", leader="bank", names_ids=names_ids)
    return RunParams("run", purpose, Parties("bank", "bank", ("bank", "shop")), None, **settings)


@pytest.mark.parametrize(
    ("own", "setting", "most"), [(5, None, 100_000), (20_000, None, 200_000), (20_000, 7, 7)]
)
def test_peer_rows(own, setting, most):
    limits.check_peer_rows(params(peer_rows=setting), own, {"bank": own, "shop": most})
    with pytest.raises(TwinlessError, match="peer_rows"):
        limits.check_peer_rows(params(peer_rows=setting), own, {"bank": own, "shop": most + 1})


@pytest.mark.parametrize(
    ("settings", "theirs", "common", "passes"),
    [
        ({}, 100, 1, True),
        ({}, 100, 0, False),
        ({}, 0, 0, True),
        ({"names_ids": True}, 100, 0, True),
        ({"min_common": 0}, 100, 0, True),
        ({"min_common": 0.29}, 100, 29, True),
        ({"min_common": 0.29}, 100, 28, False),
        ({"min_common": 0.29, "names_ids": True}, 100, 28, False),
    ],
)
def test_min_common(settings, theirs, common, passes):
    arguments = params(**settings), 100, {"bank": 100, "shop": theirs}, common
    if passes:
        assert limits.check_common(*arguments) is None
    else:
        with pytest.raises(TwinlessError, match="min_common"):
            limits.check_common(*arguments)


def test_an_allowance_may_be_reached():
    limits.check_new_rows(0, {"bank": 0}, 50, 100)
    limits.check_new_rows(29, {"bank": 29, "shop": 30}, 29, 100)
    with pytest.raises(limits.TooManyRemovals, match=r" 30% .*bank's max_removed"):
        limits.check_new_rows(30, {"bank": 29, "shop": 30}, 30, 100)


def test_a_party_cannot_find_the_exact_count_by_varying_its_own_limit():
    def shown(found, own_allowance):
        with pytest.raises(limits.TooManyRemovals) as caught:
            limits.check_new_rows(found, {"bank": own_allowance, "shop": 200}, found, 2000)
        return str(caught.value)

    for own_allowance in (0, 200, 1975, 1985, 2000):
        assert (
            shown(1980, own_allowance) == shown(1901, own_allowance) == shown(2000, own_allowance)
        )
