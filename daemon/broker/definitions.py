"""Least-privilege RabbitMQ definitions, for `load_definitions` or `rabbitmqctl import_definitions`.

A party's user is named after it. It may publish to its own outgoing exchanges and consume from
its own queues. All that it may create are the queues on which its clients await replies, and its
daemon's marker and presence queue, which have names of the same form.
"""

import base64
import hashlib
import itertools
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from twinless.daemon.broker import topology
from twinless.daemon.broker.topology import Route
from twinless.daemon.settings.addresses import split_url
from twinless.protocol.errors import InputError
from twinless.protocol.parties import NAME_PATTERN

#: Ready for `json.dumps`.
Definitions = dict[str, list[dict[str, Any]]]

DEFAULT_VHOST = "federation"


def password_variable(party: str, at: str | None = None) -> str:
    """The environment variable with `party`'s password; or with its shovel's, on `at`'s broker."""
    name = f"{party}_AT_{at}" if at else party
    return f"TWINLESS_PASSWORD_{name.upper().replace('-', '_')}"


def control_vhost(party: str) -> str:
    """The virtual host that `control=True` gives to `party`, for its `control_broker`."""
    return f"{party}-control"


def shared_definitions(
    parties: Sequence[str],
    environ: Mapping[str, str],
    *,
    vhost: str = DEFAULT_VHOST,
    control: bool = False,
) -> Definitions:
    """One broker for all `parties`.

    Each party's password is `environ[password_variable(party)]`; only a salted hash of it is in
    the result. With `control`, each party also gets `control_vhost(party)` to itself.
    Raises InputError for a bad name or a missing password.
    """
    passwords = _passwords(parties, [password_variable(party) for party in parties], environ)
    broker = _Broker(vhost)
    for sender, recipient in itertools.permutations(parties, 2):
        broker.add_route(vhost, topology.frames(sender, recipient))
    for party in parties:
        peers = [peer for peer in parties if peer != party]
        broker.add_party(party, peers, passwords[password_variable(party)], control)
    return broker.definitions


def shovel_definitions(
    party: str,
    peers: Mapping[str, str],
    environ: Mapping[str, str],
    *,
    vhost: str = DEFAULT_VHOST,
    control: bool = False,
) -> Definitions:
    """`party`'s own broker, which pushes frames to each peer's broker through a shovel.

    `peers` gives each peer's broker as `amqps://HOST[:PORT][/VHOST][?SHOVEL_TLS_OPTIONS]`, without
    a login; its virtual host is `vhost` unless it names one. `environ` holds the party's password,
    `password_variable(party)`, and two for each peer: `password_variable(peer, at=party)`, with
    which that peer's shovel logs in here, and `password_variable(party, at=peer)`, with which ours
    logs in there. RabbitMQ needs the latter in the clear, so the result is a secret.
    Raises InputError for a bad name or address, or a missing password.
    """
    variables = [password_variable(party)]
    for peer in peers:
        variables += [password_variable(peer, at=party), password_variable(party, at=peer)]
    passwords = _passwords([party, *peers], variables, environ)
    broker = _Broker(vhost)
    broker.add_party(party, list(peers), passwords[variables[0]], control)
    for peer, address in peers.items():
        outward, inward = topology.frames(party, peer), topology.frames(peer, party)
        broker.add_route(vhost, outward)
        broker.add_route(vhost, inward)
        broker.add_user(peer, passwords[password_variable(peer, at=party)])
        broker.permit(peer, vhost, write=[re.escape(inward.exchange)])
        login = (party, passwords[password_variable(party, at=peer)])
        broker.add_shovel(outward, _shovel_target(peer, address, login, vhost))
    return broker.definitions


def _passwords(
    parties: Sequence[str], variables: list[str], environ: Mapping[str, str]
) -> dict[str, str]:
    for party in parties:
        if not re.fullmatch(NAME_PATTERN, party):
            raise InputError(f"{party!r} is no party's name. Use letters, digits, - and _.")
    if len(parties) < 2:
        raise InputError("a federation needs two parties or more. Name the others too.")
    if len({password_variable(party) for party in parties}) < len(parties):
        raise InputError("two parties have the same name, but for case, - or _. Rename one.")
    if missing := [variable for variable in variables if not environ.get(variable)]:
        raise InputError(f"passwords are missing. Set {', '.join(missing)} in the environment.")
    return {variable: environ[variable] for variable in variables}


def _shovel_target(peer: str, address: str, login: tuple[str, str], vhost: str) -> str:
    url = split_url(address, f"the broker of {peer}").with_user(login[0]).with_password(login[1])
    options = dict(url.query)
    if url.scheme == "amqps":
        if not options.get("cacertfile"):
            raise InputError(
                f"the broker of {peer} has no `cacertfile`, so the shovel could not verify it. Add "
                "?cacertfile=FILE with the path of its authority's certificate on your broker's "
                "machine, such as /etc/ssl/certs/ca-certificates.crt."
            )
        # Erlang compares this name with the certificate's as plain text, so a wildcard certificate
        # needs its own name here. With "disable" it would accept any.
        name = options.pop("server_name_indication", url.host or "")
        if name == "disable":
            raise InputError(
                f"the broker of {peer} has server_name_indication=disable, which accepts any "
                "host's certificate. Give the name that is in its certificate, or leave it out."
            )
        # Left to itself, a shovel may accept any certificate.
        options |= {"verify": "verify_peer", "server_name_indication": name}
    if url.path == "/":
        url = url.with_path(_quoted(vhost), encoded=True)
    return str(url.with_query(options))


def _quoted(vhost: str) -> str:
    return "/" + quote(vhost, safe="")


def _pattern(choices: Sequence[str]) -> str:
    # "$" would also match before a final line break.
    return rf"^({'|'.join(choices)})\z" if choices else "^$"


class _Broker:
    def __init__(self, vhost: str) -> None:
        self.vhost = vhost
        self.definitions: Definitions = {"vhosts": [{"name": vhost}]}

    def add(self, section: str, **entry: Any) -> None:
        self.definitions.setdefault(section, []).append(entry)

    def add_user(self, name: str, password: str) -> None:
        salt = secrets.token_bytes(4)
        digest = hashlib.sha256(salt + password.encode()).digest()
        self.add(
            "users",
            name=name,
            password_hash=base64.b64encode(salt + digest).decode(),
            hashing_algorithm="rabbit_password_hashing_sha256",
            tags=[],
        )

    def permit(self, user: str, vhost: str, **rights: Iterable[str]) -> None:
        patterns = {r: _pattern(list(rights.get(r, ()))) for r in ("configure", "write", "read")}
        self.add("permissions", user=user, vhost=vhost, **patterns)

    def add_exchange(self, vhost: str, name: str) -> None:
        self.add("exchanges", **_durable(vhost, name), type="direct", internal=False, arguments={})

    def add_route(self, vhost: str, route: Route) -> None:
        self.add_exchange(vhost, route.exchange)
        self.add("queues", **_durable(vhost, route.queue), arguments=route.arguments)
        self.add(
            "bindings",
            vhost=vhost,
            source=route.exchange,
            destination=route.queue,
            destination_type="queue",
            routing_key=route.exchange,
            arguments={},
        )

    def add_party(self, party: str, peers: Sequence[str], password: str, control: bool) -> None:
        self.add_user(party, password)
        home = control_vhost(party) if control else self.vhost
        routes, replies = (
            [topology.requests(party), topology.removals(party)],
            topology.replies(party),
        )
        self.add_exchange(home, replies)
        for route in routes:
            self.add_route(home, route)
        write = [re.escape(topology.frames(party, peer).exchange) for peer in peers]
        read = [re.escape(topology.frames(peer, party).queue) for peer in peers]
        if control:
            self.add("vhosts", name=home)
            self.permit(party, home, configure=[".*"], write=[".*"], read=[".*"])
            self.permit(party, self.vhost, write=write, read=read)
            return
        waiting = re.escape(replies) + r"\.[0-9a-f]+"
        own = [*(re.escape(route.queue) for route in routes), re.escape(replies), waiting]
        self.permit(party, home, configure=[waiting], write=write + own, read=read + own)
        self.add(
            "policies",
            vhost=home,
            name=replies,
            pattern=_pattern([waiting]),
            definition={"max-length-bytes": 16 * topology.MIB},
            priority=0,
            **{"apply-to": "queues"},
        )

    def add_shovel(self, route: Route, target: str) -> None:
        shovel = {
            "src-protocol": "amqp091",
            "src-uri": f"amqp://{_quoted(self.vhost)}",
            "src-queue": route.queue,
            "src-prefetch-count": 4,
            "dest-protocol": "amqp091",
            "dest-uri": target,
            "dest-exchange": route.exchange,
            # Daemons send again what is lost, so waiting for confirms would only cost time.
            "ack-mode": "on-publish",
            "reconnect-delay": 2,
        }
        self.add(
            "parameters", vhost=self.vhost, component="shovel", name=route.exchange, value=shovel
        )


def _durable(vhost: str, name: str) -> dict[str, Any]:
    return {"vhost": vhost, "name": name, "durable": True, "auto_delete": False}
