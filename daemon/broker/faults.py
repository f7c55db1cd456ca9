"""What can go wrong with a broker, as a cause and a remedy."""

import os
import ssl

from aiormq import exceptions as amqp

from twinless.daemon.broker.address import Address
from twinless.protocol.errors import TwinlessError

_LOAD = "Have its operator load the definitions that `twinless broker-config` prints."
_CONTROL = "If they were made with --control, set `control_broker`."


class BrokerError(TwinlessError):
    """The broker did not do what was asked. The text holds no password and is fit for a log."""


class Refused(BrokerError):
    """The broker refused one command and closed its channel."""


class Denied(Refused):
    """The user lacks the permission."""


class Missing(Refused):
    """There is no such queue or exchange."""


class Invalid(Refused):
    """The command was allowed, but its arguments did not fit."""


class Full(BrokerError):
    """The queue took no more. The connection is still good."""


def alarm(address: Address) -> BrokerError:
    return BrokerError(
        f"{address} takes no messages: it is short of memory or disk. "
        "Have its operator clear the alarm."
    )


def not_classic(address: Address, queue: str, kind: str) -> Refused:
    return Refused(
        f"{queue} on {address} is a {kind} queue, and twinless works only with classic queues. "
        f"Take its messages and delete it. {_LOAD}"
    )


def diagnose(address: Address, error: BaseException | None, connected: bool) -> BrokerError:
    """Translate what the AMQP library raised, while logging in or after it."""
    if isinstance(error, BrokerError):
        return error
    if not connected:
        return BrokerError(_no_login(address, error))
    if isinstance(error, amqp.ChannelAccessRefused) and "exclusive use" in str(error):
        return Refused(
            f"another daemon reads this party's queues on {address}. "
            "Stop it, or give each party a name of its own."
        )
    if isinstance(error, amqp.ChannelAccessRefused | amqp.ChannelNotFoundEntity):
        kind = Denied if isinstance(error, amqp.ChannelAccessRefused) else Missing
        return kind(f'{address} said "{_words(error)}". {_LOAD} {_CONTROL}')
    if isinstance(error, amqp.ChannelPreconditionFailed):
        return Invalid(f'{address} said "{_words(error)}". Have its operator check its limits.')
    if isinstance(error, amqp.PublishError):
        return BrokerError(f"{address} has no queue behind {_words(error)}. {_LOAD}")
    if isinstance(error, amqp.DeliveryError):
        return Full(f"a queue on {address} is full. Have its messages read, then try again.")
    return BrokerError(f"lost the connection to {address}. Check the broker and the network.")


def _no_login(address: Address, error: BaseException | None) -> str:
    setting = f"`{address.setting}`"
    if isinstance(error, amqp.ProbableAuthenticationError | amqp.AuthenticationError):
        return f"{address} refused the login. Check the user and the password in {setting}."
    if isinstance(error, amqp.ConnectionClosed | amqp.InvalidFrameError):
        return (
            f"{address} has no such virtual host, or keeps this user out of it. "
            f"Check the last part of {setting}. {_LOAD}"
        )
    while error and error.__cause__:
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"{address} showed a certificate that cannot be trusted: "
            f"{error.verify_message.rstrip('.')}. {_certificate_remedy(error.verify_code)}"
        )
    if isinstance(error, ssl.SSLError | EOFError | ConnectionResetError | BrokenPipeError):
        if address.context:
            return (
                f"{address} broke off TLS. Check that this is its TLS port, "
                "and set tls.cert and tls.key if it asks for a certificate."
            )
        return f"{address} hung up before the login. If this is its TLS port, write amqps://."
    if isinstance(error, OSError) and error.errno:
        cause = (os.strerror(error.errno) if error.errno > 0 else str(error.strerror)).lower()
    else:
        cause = "no answer in AMQP"
    return f"cannot reach {address}: {cause}. Start it, or correct {setting}."


def _certificate_remedy(code: int) -> str:
    """By OpenSSL's X509_V_ERR number."""
    if code in (9, 10):  # not yet valid, expired
        return "Check this machine's clock, or have the broker's operator renew the certificate."
    if code in (62, 64):  # another host name, another IP address
        return "Use the host name that is in the certificate."
    if 78 <= code <= 94:  # the checks of X509_V_FLAG_X509_STRICT
        return (
            "The certificate or its authority's breaks a rule of RFC 5280, which Python checks "
            "from 3.13 on. Have it issued again; `openssl verify -x509_strict` shows the faults."
        )
    return "Set tls.ca to its authority."


def _words(error: BaseException) -> str:
    """The broker's own words, which it could use to draw on a terminal."""
    return "".join(filter(str.isprintable, str(error.args[-1])[:300]))
