"""MySQL's TLS options and grants."""

import re
import ssl
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy.util import asbool

_NAME = r"\*|`(?:[^`]|``)*`"
_GRANT = re.compile(rf"(GRANT|REVOKE) ([A-Z_, ]*(?:\(.*?\)[A-Z_, ]*)*) ON ({_NAME})\.({_NAME}) ")


def tls_context(given: Mapping[str, str]) -> dict[str, Any]:
    """The driver's arguments for the `ssl_` options of a URL."""
    options = {name.removeprefix("ssl_"): value for name, value in given.items()}
    if asbool(options.pop("disabled", False)):
        return {"ssl_disabled": True}
    if not options:
        return {}
    file, folder = options.pop("ca", None), options.pop("capath", None)
    context = ssl.create_default_context(cafile=file, capath=folder)
    # The certificates that MySQL makes for itself do not pass the strict checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    identity = options.pop("verify_identity", options.pop("check_hostname", None))
    verify = asbool(options.pop("verify_cert", bool(file or folder)))
    context.check_hostname = verify if identity is None else asbool(identity)
    if not (verify or context.check_hostname):
        context.verify_mode = ssl.CERT_NONE
    key, password = options.pop("key", None), options.pop("key_password", None)
    if certificate := options.pop("cert", None):
        context.load_cert_chain(certificate, key, password)
    if ciphers := options.pop("cipher", None):
        context.set_ciphers(ciphers)
    for name in options:
        raise ValueError(f"there is no option ssl_{name}")
    return {"ssl": context}


def granted(grants: Iterable[str], privilege: str, schema: str, table: str | None) -> bool:
    """Whether the lines of SHOW GRANTS give a privilege on a whole table, or else a whole schema.

    `information_schema` would not do: it leaves out what an account has through its roles.
    """
    found = []
    for verb, privileges, schemas, tables in (m.groups() for m in map(_GRANT.match, grants) if m):
        whole = {name.strip() for name in re.sub(r"\(.*?\)", "()", privileges).split(",")}
        if whole.isdisjoint({privilege, "ALL PRIVILEGES"}):
            continue
        if tables != "*":
            applies = (_unquoted(schemas), _unquoted(tables)) == (schema, table)
        else:
            applies = schemas == "*" or _like(schema, _unquoted(schemas))
        if applies:
            found.append((verb, tables))
    # A partial revoke takes a schema out of a global grant, and leaves grants on tables alone.
    revoked = ("REVOKE", "*") in found
    return any(verb == "GRANT" and not (revoked and tables == "*") for verb, tables in found)


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`")


def _like(name: str, pattern: str) -> bool:
    wildcards = {"%": ".*", "_": "."}
    parts = (wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\?.", pattern))
    return re.fullmatch("".join(parts), name) is not None
