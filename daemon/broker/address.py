"""Where a broker is, and how to trust it."""

import ssl
from dataclasses import dataclass, field

from yarl import URL

from twinless.daemon.settings.addresses import split_url
from twinless.daemon.settings.config import Config, Tls
from twinless.protocol.errors import InputError

_OPTIONS = {"auth", "heartbeat"}
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


@dataclass(frozen=True)
class Address:
    #: The setting that it came from.
    setting: str
    url: URL = field(repr=False)
    context: ssl.SSLContext | None

    def __str__(self) -> str:
        return f"the broker at {self.url.host}:{self.url.port}"


def shared_address(config: Config) -> Address:
    """Where frames travel. Raises InputError if the settings cannot work or would mislead."""
    return _address(config, "broker")


def control_address(config: Config) -> Address:
    """Where requests, replies and removal commands travel."""
    return _address(config, "control_broker" if config.control_broker else "broker")


def _address(config: Config, setting: str) -> Address:
    settings = {"broker": config.broker, "control_broker": config.control_broker}
    urls = {
        name: split_url(text.get_secret_value(), f"`{name}`")
        for name, text in settings.items()
        if text
    }
    url = urls[setting]
    if not set(url.query) <= _OPTIONS:
        raise InputError(
            f"`{setting}` takes no options but `auth` and `heartbeat`. "
            "Certificates go under [tls], and are always verified."
        )
    if url.scheme == "amqps":
        return Address(setting, url, _context(config.tls))
    meant_for_other = url.host in _LOOPBACK and any(u.scheme == "amqps" for u in urls.values())
    if config.tls != Tls() and not meant_for_other:
        raise InputError(
            f"[tls] is set, but `{setting}` starts with amqp://, which is not encrypted. "
            "Write amqps://, or remove [tls]."
        )
    return Address(setting, url, None)


def _context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca)
    except OSError as error:
        raise InputError(
            f"cannot load tls.ca, {tls.ca}: {error.strerror}. Name a PEM file of certificates."
        ) from None
    if tls.cert:
        try:
            # Without a password here, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(tls.cert, tls.key, password="")
        except OSError as error:
            raise InputError(
                f"cannot load tls.cert, {tls.cert}, with its key: {error.strerror}. "
                "Name PEM files that belong together, the key without a passphrase."
            ) from None
    return context
