import pytest

from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run.aborts import from_abort, to_abort
from twinless.protocol.wire.control import decode_control, encode_control
from twinless.protocol.wire.terms import SharedBag, Terms, TermsDiffer, compare

TERMS = Terms(
    parties=("bank", "shop"), leader="bank", match="ordered", method="oblivious", align="open"
)


@pytest.mark.parametrize("reason", Reason)
def test_a_peer_learns_the_reason_and_the_party_but_not_the_text(reason):
    sent = encode_control(to_abort(TwinlessError("the column salary", reason), "bank"))
    assert b"salary" not in sent
    heard = from_abort(decode_control(sent), TERMS)
    assert (heard.reason, heard.culprit) == (reason, "bank") and "bank" in str(heard)


def test_each_side_reads_a_differing_term_from_its_own_point_of_view():
    theirs = TERMS.model_copy(update={"align": "private"})
    with pytest.raises(TermsDiffer, match="open here, private at shop") as caught:
        compare("bank", TERMS, "shop", theirs)
    assert "private here, open at bank" in str(from_abort(to_abort(caught.value, "bank"), theirs))


def test_a_method_that_this_version_lacks_is_a_differing_term():
    theirs = Terms.decode(TERMS.model_copy(update={"method": "newer"}).encode())
    with pytest.raises(TermsDiffer, match="oblivious here, newer at shop"):
        compare("bank", TERMS, "shop", theirs)


def test_a_shared_bag_concerns_only_the_parties_that_fill_it():
    bag = SharedBag(name="phones", parties=("bank", "shop"), cleaning="digits")
    sharing = TERMS.model_copy(update={"shared_bags": (bag,)})
    compare("bank", sharing, "clinic", TERMS)
    with pytest.raises(TermsDiffer, match=r"none here, phones \(bank, shop; digits\) at bank"):
        compare("shop", TERMS, "bank", sharing)


def test_a_peers_braces_stay_text():
    abort = to_abort(TwinlessError("", Reason.CANCELLED), "{finder.__class__}")
    assert str(from_abort(abort, TERMS)) == "{finder.__class__} cancelled the run."
