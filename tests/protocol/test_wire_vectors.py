"""Wire version 2 and key format 1, pinned. A change that fails here needs a new version."""

import json
from pathlib import Path

import pytest

from twinless.protocol.crypto.identity import PublicKey, SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.script import Receive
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
    Purpose,
    Rejoin,
    Verdict,
    Vote,
    decode_control,
    encode_control,
    encrypt_control,
)
from twinless.protocol.wire.frames import (
    MAX_FRAME_BYTES,
    MAX_MESSAGE_BYTES,
    Channel,
    Header,
    decrypt_frame,
    encrypt_frame,
)
from twinless.protocol.wire.terms import SharedBag, Terms

PINNED = json.loads(Path(__file__).with_name("wire_v2.json").read_text())
RUN, EPOCH = PINNED["run"], PINNED["epoch"]
FRAMES = {name: bytes.fromhex(text) for name, text in PINNED["frames from bank"].items()}
CONTROL_KEY = bytes.fromhex(PINNED["control key from bank"])
SECRET = {name: SecretKey.parse(text) for name, text in PINNED["secret keys"].items()}
EPHEMERAL = {n: SecretKey(bytes.fromhex(text)) for n, text in PINNED["ephemeral secrets"].items()}
SHOP = Keyring("shop", SECRET["shop"], {"bank": PublicKey.parse(PINNED["public keys"]["bank"])})
SESSION = SHOP.session_keys("bank", RUN, EPOCH, EPHEMERAL["shop"], EPHEMERAL["bank"].public)

BAGS = (SharedBag(name="phones", parties=("bank", "shop"), cleaning="digits"),)
TERMS = Terms(
    parties=("bank", "shop"),
    leader="bank",
    match="ordered",
    method="oblivious",
    align="private",
    shared_bags=BAGS,
)
ABORT = Abort(reason=Reason.TERMS, finder="bank", culprit="shop", term="match", value="ordered")
POINT = EPHEMERAL["bank"].public.point
HELLO = Hello(
    purpose=Purpose(job="customers", leader="bank"), terms=TERMS, ephemeral=POINT, heard=True
)
PROBE, VERDICT = Probe(job="customers", terms=TERMS), Verdict(objection=ABORT)


def test_keys():
    assert SECRET["bank"].scalar == bytes(range(32))
    for name, key in SECRET.items():
        assert key.reveal() == PINNED["secret keys"][name]
        assert str(key.public) == PINNED["public keys"][name]
    assert SHOP.control_keys("bank", RUN).incoming == CONTROL_KEY
    assert SESSION.incoming.hex() == PINNED["session key from bank"]


@pytest.mark.parametrize(
    "control", [HELLO, Rejoin(), Vote(), Commit(), Committed(), ABORT, PROBE, VERDICT]
)
def test_controls(control):
    frame = FRAMES[type(control).__name__]
    inbound, notice = inspect_frame(SHOP, "bank", frame)
    assert (inbound.header, inbound.control) == (Header(Channel.CONTROL, RUN, EPOCH), control)
    assert notice is None
    assert decrypt_frame(CONTROL_KEY, frame) == encode_control(control)


def test_a_data_message_and_a_heartbeat():
    channel = ReliableChannel(SESSION, RUN, EPOCH)
    message = channel.receive(Header.parse(FRAMES["data"]), FRAMES["data"])
    assert decode_data("bank", message) == (
        Receive("bank", "DoneBatches", 7),
        pack({"finished": b"\1\0"}),
    )
    heartbeat, _ = channel.receive_heartbeat(Header.parse(FRAMES["heartbeat"]), FRAMES["heartbeat"])
    assert heartbeat == Heartbeat(sent=1, received=0, missing=(), heartbeats_heard=0, busy=True)


@pytest.mark.parametrize(("what", "version"), [("version", 1), ("key", 1)])
def test_notices_are_understood_and_never_answered(what, version):
    inbound, notice = inspect_frame(SHOP, "bank", FRAMES[f"wrong {what}"])
    assert (inbound.control, notice) == (Mismatch(what=what, version=version), None)


def test_a_greeting_of_version_1_is_answered_with_a_notice():
    inbound, notice = inspect_frame(SHOP, "bank", FRAMES["Hello of version 1"])
    assert inbound.control == Mismatch(what="version", version=1)
    assert Header.parse(notice) == Header(Channel.WRONG_VERSION, RUN, 0, version=2)


def changed(at, data):
    frame = bytearray(FRAMES["Vote"])
    frame[at : at + len(data)] = data
    return bytes(frame)


def sealed(*content):
    return encrypt_frame(CONTROL_KEY, Header(Channel.CONTROL, RUN, EPOCH), pack(content))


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
        "another version": changed(1, b"\x03"),
        "another channel": changed(2, b"\x01"),
        "another run": changed(3, b"3"),
        "another epoch": changed(38, b"\x04"),
        "another position": changed(46, b"\x01"),
        "another nonce": changed(47, bytes(24)),
        "another body": changed(71, bytes(8)),
        "no body": FRAMES["Vote"][:47],
        "truncated": FRAMES["Vote"][:-1],
        "extended": FRAMES["Vote"] + b"\0",
        "reflected": encrypt_control(SHOP, "bank", RUN, EPOCH, Vote()),
    },
    "schema": {
        "no such message": sealed("Mismatch", pack({"what": "key", "version": 1})),
        "no fields": sealed("Vote"),
        "a field too many": sealed("Vote", pack({"yes": True})),
        "trailing bytes": sealed("Vote", pack({}) + b"\0"),
        "a number for a flag": hello(heard=1),
        "a short key": hello(ephemeral=bytes(31)),
        "a terminal's escape": hello(purpose={"job": "\x1b[2J", "leader": "bank"}),
        "a line break": hello(purpose={"job": "job\n", "leader": "bank"}),
        "a path to undo": hello(purpose={"job": "job", "leader": "bank", "undoes": "../x"}),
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
    message = pack(("k" * 64, 2**64 - 1, bytes(MAX_MESSAGE_BYTES)))
    assert Header.parse(ReliableChannel(SESSION, RUN, EPOCH).send(message)).channel is Channel.DATA
