import pytest

from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.errors import Reason
from twinless.protocol.run.checkpoint import Checkpoint
from twinless.protocol.run.inbound import (
    MAX_CONTROL_BYTES,
    InboundFrame,
    answer_for_past,
    answer_for_unknown,
    inspect_frame,
)
from twinless.protocol.run.states import OVER, State
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Hello,
    Mismatch,
    Purpose,
    Rejoin,
    Vote,
    encrypt_control,
)
from twinless.protocol.wire.frames import Channel, Header, decrypt_frame, encrypt_frame
from twinless.protocol.wire.terms import Terms

RUN = "20270102-120000-0123456789abcdef"
BANK_KEY, SHOP_KEY = SecretKey.generate(), SecretKey.generate()
BANK = Keyring("bank", BANK_KEY, {"shop": SHOP_KEY.public})
SHOP = Keyring("shop", SHOP_KEY, {"bank": BANK_KEY.public})
ABORT = Abort(reason=Reason.CANCELLED, finder="shop", culprit="shop")


def hello(leader):
    terms = Terms(
        parties=("bank", "shop"), leader="bank", match="ordered", method="oblivious", align="open"
    )
    return Hello(
        purpose=Purpose(job="job", leader=leader), terms=terms, ephemeral=bytes(32), heard=False
    )


def inbound(control, epoch=2, channel=Channel.CONTROL):
    return InboundFrame("bank", Header(channel, RUN, epoch), b"", control)


def test_a_stranger_gets_no_answer():
    assert inspect_frame(SHOP, "nobody", encrypt_control(BANK, "shop", RUN, 1, Vote())) == (
        None,
        None,
    )


def test_an_oversized_control_message_is_not_opened():
    frame = Header(Channel.CONTROL, RUN, 1).pack() + bytes(MAX_CONTROL_BYTES)
    assert inspect_frame(SHOP, "bank", frame) == (None, None)


def test_a_wrong_key_gets_a_notice_and_the_notice_none():
    impostor = Keyring("bank", SecretKey.generate(), BANK.peers)
    taken, notice = inspect_frame(SHOP, "bank", encrypt_control(impostor, "shop", RUN, 1, Vote()))
    hint, answer = inspect_frame(impostor, "shop", notice)
    assert (taken, hint.control, answer) == (None, Mismatch(what="key", version=2), None)


def test_another_version_gets_a_sealed_notice_with_ours():
    keys = BANK.control_keys("shop", RUN)
    frame = encrypt_frame(keys.outgoing, Header(Channel.CONTROL, RUN, 1, version=3), b"anything")
    taken, notice = inspect_frame(SHOP, "bank", frame)
    assert taken.control == Mismatch(what="version", version=3) and not taken.invites
    assert Header.parse(notice) == Header(Channel.WRONG_VERSION, RUN, 0, version=2)
    assert decrypt_frame(keys.incoming, notice) == b""


@pytest.mark.parametrize("channel", [Channel.WRONG_VERSION, Channel.DATA, Channel.HEARTBEAT])
def test_an_unsealed_claim_of_another_version_is_dropped(channel):
    frame = Header(channel, RUN, 1, version=3).pack() + bytes(60)
    assert inspect_frame(SHOP, "bank", frame) == (None, None)


def test_only_a_leaders_greeting_invites():
    assert inbound(hello("bank")).invites
    others = [inbound(hello("shop")), inbound(hello("bank"), epoch=0), inbound(Vote())]
    assert not any(other.invites for other in others)


@pytest.mark.parametrize(
    ("asked", "if_done", "if_failed"),
    [
        (inbound(Vote()), Commit(), ABORT),
        (inbound(Rejoin()), Commit(), ABORT),
        (inbound(Vote(), epoch=1), None, ABORT),
        (inbound(hello("bank")), None, ABORT),
        (inbound(None, channel=Channel.HEARTBEAT), None, ABORT),
        (inbound(Commit()), Committed(), None),
        # Answers are not answered, or two journals could keep each other busy for ever.
        (inbound(Committed()), None, None),
        (inbound(ABORT), None, None),
    ],
)
def test_answers_from_the_journal(asked, if_done, if_failed):
    assert answer_for_past(asked, Checkpoint(state=State.DONE, epoch=2)) == if_done
    assert answer_for_past(asked, Checkpoint(state=State.FAILED, abort=ABORT)) == if_failed
    for state in set(State) - OVER:
        assert answer_for_past(asked, Checkpoint(state=state, epoch=2, abort=ABORT)) is None


def test_only_the_leader_disowns_an_unknown_run():
    for control in (Vote(), Rejoin(), hello("shop")):
        assert answer_for_unknown(inbound(control), "shop").reason is Reason.UNKNOWN_RUN
    for control in (hello("bank"), hello("third"), Commit(), ABORT, None):
        assert answer_for_unknown(inbound(control), "shop") is None
