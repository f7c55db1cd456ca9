"""The settings that name a place on the network."""

import re

from yarl import URL

from twinless.protocol.errors import InputError

_PORTS = {"amqp": 5672, "amqps": 5671}


def split_url(text: str, setting: str) -> URL:
    """Parse an AMQP address. No error quotes it, since it holds a password."""
    try:
        url = URL(text)
        # An "@" past the host means that a character of the password cut the address short.
        whole = "@" not in url.raw_path_qs + url.raw_fragment
        if url.scheme in _PORTS and url.host and url.port != 0 and whole:
            return url.with_port(url.port or _PORTS[url.scheme])
    except ValueError:
        pass
    raise InputError(
        f"{setting}: not a broker's URL. Write amqps://USER:${{PASSWORD}}@HOST/VHOST, "
        "with the password in that environment variable."
    )


def split_address(address: str) -> tuple[str, int]:
    """The host and port of "HOST:PORT". A bare port means loopback."""
    host, _, port = address.rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
        raise InputError('not an address to listen on; write a port, or "HOST:PORT"')
    return host.strip("[]") or "127.0.0.1", int(port)
