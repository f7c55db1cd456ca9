import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.brokered import KEY
from twinless.daemon.control.envelope import TOO_LARGE, Envelope, Refusal, decode_request
from twinless.daemon.control.messages import MAX_REQUEST_BYTES, MAX_REQUEST_IDS, Request
from twinless.protocol.crypto.identity import SecretKey

SEALED, PLAIN = Envelope("bank", KEY), Envelope("bank", None)
JSON = b'{"job": "customers", "request_id": "r1"}'

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(st.sampled_from([*Request.model_fields, "other"]), values)


def test_the_shortest_request_is_plain_and_a_sealed_one_needs_a_nonce_and_an_expiry():
    request = Request(request_id="r1", job="customers")
    assert decode_request(PLAIN, JSON) == request
    for missing in ("nonce", "expires"):
        body = SEALED.wrap("request", request.stamp().model_dump_json(exclude={missing}).encode())
        assert "needs `nonce` and `expires`" in decode_request(SEALED, body).text
    body = SEALED.wrap("request", request.model_dump_json().encode())
    assert decode_request(SEALED, body) == request


def test_of_version_1_only_removal_commands_open():
    """These bytes were sealed by twinless 0.1.0."""
    removal = (
        "01eaa1acfd8f5c0cfaadb000875d523e34d3f7eabdc24c3497012b15ca1aa66c4bf73e2845284bc693cd27"
    )
    request = (
        "01a762eef0bb3ae5b60194052b42737786ff1374a5704cac84f173361b350837305316866dc1c52d6851f6"
    )
    assert SEALED.unwrap("removal", bytes.fromhex(removal)) == b"{}"
    assert decode_request(SEALED, bytes.fromhex(request)).why == "unauthentic"


@pytest.mark.parametrize(
    "body",
    [
        JSON,
        b"",
        SEALED.wrap("reply", JSON),
        SEALED.wrap("removal", JSON),
        SEALED.wrap("request", JSON)[:-1],
        b"\x03" + SEALED.wrap("request", JSON)[1:],
        Envelope("shop", KEY).wrap("request", JSON),
        Envelope("bank", SecretKey(bytes(32))).wrap("request", JSON),
    ],
    ids=["plain", "empty", "reply", "removal", "cut", "version", "party", "key"],
)
def test_only_this_partys_sealed_request_is_one(body):
    assert decode_request(SEALED, body).why == "unauthentic"


def test_numbers_in_ids_keep_every_digit():
    body = b'{"request_id": 7, "ids": [123456789012345678901, "007", [1, "a"]]}'
    assert decode_request(PLAIN, body).ids == ["123456789012345678901", "007", ["1", "a"]]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"dryrun": True}, "`dryrun`"),
        ({"ids": ["secret", None]}, "`ids`"),
        ({"ids": ["secret"] * (MAX_REQUEST_IDS + 1)}, "250000"),
        ({"version": 2}, "`version`"),
        ({str(number): 0 for number in range(200)}, "many unknown fields"),
    ],
)
def test_a_malformed_request_is_refused_under_its_own_id(fields, named):
    refusal = decode_request(PLAIN, json.dumps({"request_id": "r1", **fields}).encode())
    assert (refusal.why, refusal.request_id) == ("malformed", "r1")
    assert named in refusal.text
    assert "secret" not in refusal.text


def test_size_and_depth_are_bounded():
    assert decode_request(PLAIN, JSON.ljust(MAX_REQUEST_BYTES + 1)) == TOO_LARGE
    assert decode_request(PLAIN, b'{"ids":' + b"[" * 100_000).why == "malformed"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.binary() | objects.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_a_request_or_a_refusal(body):
    outcome = decode_request(PLAIN, body)
    assert isinstance(outcome, Request | Refusal)
    sealed = decode_request(SEALED, SEALED.wrap("request", body))
    if isinstance(outcome, Request) and not (outcome.nonce and outcome.expires):
        assert sealed.why == "malformed"
    else:
        assert sealed == outcome
    assert decode_request(SEALED, body).why == "unauthentic"
