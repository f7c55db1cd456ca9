from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.crypto.keys import Keyring

BANK, SHOP, OURS, THEIRS, OTHER = (SecretKey(bytes([n]) * 32) for n in range(8, 48, 8))


def session(
    me="bank", peer="shop", identity=BANK, pinned=SHOP, run="1", epoch=1, ours=OURS, theirs=THEIRS
):
    keyring = Keyring(me, identity, {peer: pinned.public})
    return keyring.session_keys(peer, run, epoch, ours, theirs.public)


def test_both_ends_agree():
    assert session() == session("shop", "bank", SHOP, BANK, ours=THEIRS, theirs=OURS)[::-1]


def test_every_input_and_the_direction_change_the_key():
    changes = [{}, {"me": "x"}, {"peer": "x"}, {"run": "2"}, {"epoch": 2}]
    changes += [{name: OTHER} for name in ("identity", "pinned", "ours", "theirs")]
    keys = [key for change in changes for key in session(**change)]
    keys += Keyring("bank", BANK, {"shop": SHOP.public}).control_keys("shop", "1")
    assert len(set(keys)) == len(keys)
