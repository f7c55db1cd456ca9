"""Control messages as bytes: sealed on the shared broker, plain JSON on the party's own."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from twinless.daemon.control.messages import MAX_REQUEST_BYTES, Request
from twinless.daemon.settings.config import Config
from twinless.protocol.crypto.aead import seal, unseal
from twinless.protocol.crypto.hashing import derive
from twinless.protocol.crypto.identity import SecretKey

Kind = Literal["request", "reply", "removal"]

_VERSION = b"\x02"
#: Version 1 had no nonce or expiry in a request. Its removal commands may still wait in a queue.
_READABLE = {"request": [_VERSION], "reply": [_VERSION], "removal": [b"\x01", _VERSION]}
#: The largest request as it travels.
MAX_ENVELOPE_BYTES = MAX_REQUEST_BYTES + 64


@dataclass(frozen=True)
class Envelope:
    party: str
    #: None where messages are plain.
    key: SecretKey | None

    @classmethod
    def of(cls, config: Config, key: SecretKey) -> Self:
        return cls(config.name, None if config.control_broker else key)

    @property
    def content_type(self) -> str:
        return "application/octet-stream" if self.key else "application/json"

    def wrap(self, kind: Kind, json: bytes) -> bytes:
        if not self.key:
            return json
        return _VERSION + seal(self._key_for(self.key, kind), json, _VERSION)

    def unwrap(self, kind: Kind, body: bytes) -> bytes:
        """Raises ValueError unless this party wrapped `body`, as this kind of message."""
        if not self.key:
            return body
        if body[:1] not in _READABLE[kind]:
            raise ValueError("not sealed, or in another version")
        return unseal(self._key_for(self.key, kind), body[1:], body[:1])

    def _key_for(self, key: SecretKey, kind: Kind) -> bytes:
        return derive("control key", key.scalar, self.party, kind)


@dataclass(frozen=True)
class Refusal:
    """Why some bytes are no request."""

    #: All that a log may say.
    why: Literal["oversized", "unauthentic", "malformed"]
    #: For whoever sent them; it may name their fields.
    text: str
    request_id: str = ""
    nonce: str | None = None


TOO_LARGE = Refusal(
    "oversized", f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB. Name fewer IDs."
)
_UNAUTHENTIC = Refusal(
    "unauthentic",
    "the request is not sealed with this party's key, or by this version of twinless. "
    "Plain JSON needs a `control_broker`.",
)


class _Named(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    request_id: str = Field(max_length=200)
    nonce: str | None = Field(default=None, max_length=64)


def decode_request(envelope: Envelope, body: bytes) -> Request | Refusal:
    """Pure, and never raises."""
    try:
        json = envelope.unwrap("request", body)
    except ValueError:
        return _UNAUTHENTIC
    if len(json) > MAX_REQUEST_BYTES:
        return TOO_LARGE
    try:
        request = Request.model_validate_json(json)
    except ValidationError as error:
        return _malformed(json, _first_fault(error))
    if envelope.key and not (request.nonce and request.expires):
        return _malformed(json, "a sealed request needs `nonce` and `expires`")
    return request


def _malformed(json: bytes, fault: str) -> Refusal:
    text = f"the request is not valid: {fault}. See docs/messages.md."
    try:
        named = _Named.model_validate_json(json)
    except ValidationError:
        return Refusal("malformed", text)
    return Refusal("malformed", text, named.request_id, named.nonce)


def _first_fault(error: ValidationError) -> str:
    if error.error_count() > 100:  # listing a million would take seconds
        return "it has many unknown fields"
    first = error.errors(include_url=False, include_input=False)[0]
    return f"`{str(first['loc'][0])[:64]}`: {first['msg']}" if first["loc"] else first["msg"]
