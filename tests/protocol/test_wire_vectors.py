"""Wire version 1 and key format 1, pinned. A change that fails here needs a new version."""

import json
from pathlib import Path

import pytest

from twinless.protocol.crypto.identity import PublicKey, SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.script import MAX_MESSAGE_BYTES, Receive
from twinless.protocol.engine.session import decode_data
from twinless.protocol.errors import Reason
from twinless.protocol.run.inbound import inspect_frame
from twinless.protocol.wire.channel import Heartbeat, ReliableChannel
from twinless.protocol.wire.codec import pack
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Hello,
    Mismatch,
    Probe,
    Rejoin,
    Verdict,
    Vote,
    decode_control,
    encode_control,
)
from twinless.protocol.wire.frames import (
    MAX_FRAME_BYTES,
    Channel,
    Header,
    decrypt_frame,
    encrypt_frame,
)
from twinless.protocol.wire.terms import Bag, Terms, bag_label

PINNED = json.loads(Path(__file__).with_name("wire_v1.json").read_text())
RUN, EPOCH = PINNED["run"], PINNED["epoch"]
FRAMES = {name: bytes.fromhex(text) for name, text in PINNED["frames from bank"].items()}
SIGNAL_KEY = bytes.fromhex(PINNED["signal key from bank"])
SECRET = {name: SecretKey.parse(text) for name, text in PINNED["secret keys"].items()}
EPHEMERAL = {n: SecretKey(bytes.fromhex(text)) for n, text in PINNED["ephemeral secrets"].items()}
SHOP = Keyring("shop", SECRET["shop"], {"bank": PublicKey.parse(PINNED["public keys"]["bank"])})
SESSION = SHOP.session_keys("bank", RUN, EPOCH, EPHEMERAL["shop"], EPHEMERAL["bank"].public)

BAGS = (Bag(label=bag_label("Phones"), cleaning="digits"),)
TERMS = Terms(
    parties=("bank", "shop"), match="ordered", method="oblivious", align="private", bags=BAGS
)
ABORT = Abort(reason=Reason.TERMS, finder="bank", culprit="shop", term="match", value="ordered")
POINT = EPHEMERAL["bank"].public.point
HELLO = Hello(
    job="customers", leader="bank", dry_run=False, terms=TERMS, ephemeral=POINT, heard=True
)
PROBE, VERDICT = Probe(job="customers", terms=TERMS), Verdict(objection=ABORT)


def test_keys():
    assert SECRET["bank"].scalar == bytes(range(32))
    for name, key in SECRET.items():
        assert key.reveal() == PINNED["secret keys"][name]
        assert str(key.public) == PINNED["public keys"][name]
    assert SHOP.control_keys("bank", RUN).incoming == SIGNAL_KEY
    assert SESSION.incoming.hex() == PINNED["session key from bank"]


@pytest.mark.parametrize(
    "control", [HELLO, Rejoin(), Vote(), Commit(), Committed(), ABORT, PROBE, VERDICT]
)
def test_signals(control):
    frame = FRAMES[type(control).__name__]
    inbound, notice = inspect_frame(SHOP, "bank", frame)
    assert (inbound.header, inbound.control) == (Header(Channel.CONTROL, RUN, EPOCH), control)
    assert notice is None
    assert decrypt_frame(SIGNAL_KEY, frame) == encode_control(control)


def test_a_letter_and_a_beat():
    link = ReliableChannel(SESSION, RUN, EPOCH)
    letter = link.receive(Header.parse(FRAMES["letter"]), FRAMES["letter"])
    assert decode_data("bank", letter) == (
        Receive("bank", "DoneBatches", 7),
        pack({"finished": b"\1\0"}),
    )
    heartbeat, _ = link.hear(Header.parse(FRAMES["beat"]), FRAMES["beat"])
    assert heartbeat == Heartbeat(sent=1, received=0, missing=(), beats_heard=0, busy=True)


@pytest.mark.parametrize(("what", "version"), [("version", 2), ("key", 1)])
def test_notices_are_understood_and_never_answered(what, version):
    inbound, notice = inspect_frame(SHOP, "bank", FRAMES[f"wrong {what}"])
    assert (inbound.control, notice) == (Mismatch(what=what, version=version), None)


def changed(at, data):
    frame = bytearray(FRAMES["Vote"])
    frame[at : at + len(data)] = data
    return bytes(frame)


def sealed(*content):
    return encrypt_frame(SIGNAL_KEY, Header(Channel.CONTROL, RUN, EPOCH), pack(content))


def hello(**fields):
    return sealed("Hello", pack(HELLO.model_dump() | fields))


CORRUPT = {
    "header": {
        "empty": b"",
        "short": FRAMES["Vote"][:46],
        "oversized": FRAMES["Vote"].ljust(MAX_FRAME_BYTES + 1),
        "no such channel": changed(2, b"\x05"),
        "a path for a run": changed(3, b"../"),
    },
    "seal": {
        "another version": changed(1, b"\x02"),
        "another channel": changed(2, b"\x01"),
        "another run": changed(3, b"3"),
        "another epoch": changed(38, b"\x04"),
        "another position": changed(46, b"\x01"),
        "another nonce": changed(47, bytes(24)),
        "another body": changed(71, bytes(8)),
        "no body": FRAMES["Vote"][:47],
        "truncated": FRAMES["Vote"][:-1],
        "extended": FRAMES["Vote"] + b"\0",
        "reflected": SHOP.seal_control("bank", RUN, EPOCH, Vote()),
    },
    "schema": {
        "no such signal": sealed("Mismatch", pack({"what": "key", "version": 1})),
        "no fields": sealed("Vote"),
        "a field too many": sealed("Vote", pack({"yes": True})),
        "trailing bytes": sealed("Vote", pack({}) + b"\0"),
        "a number for a flag": hello(heard=1),
        "a short key": hello(ephemeral=bytes(31)),
        "a terminal's escape": hello(job="\x1b[2J"),
        "a line break": hello(job="job\n"),
    },
}


def failing_step(frame):
    step = "header"
    try:
        header = Header.parse(frame)
        step = "seal"
        body = decrypt_frame(SHOP.control_keys("bank", header.run).incoming, frame)
        step = "schema"
        decode_control(body)
    except ValueError:
        return step
    return None


@pytest.mark.parametrize(("step", "case"), [(s, case) for s in CORRUPT for case in CORRUPT[s]])
def test_corrupt_frames(step, case):
    assert failing_step(CORRUPT[step][case]) == step
    assert inspect_frame(SHOP, "bank", CORRUPT[step][case])[0] is None


def test_the_largest_message_fits_a_frame():
    letter = pack(("k" * 64, 2**64 - 1, bytes(MAX_MESSAGE_BYTES)))
    assert Header.parse(ReliableChannel(SESSION, RUN, EPOCH).send(letter)).channel is Channel.DATA
