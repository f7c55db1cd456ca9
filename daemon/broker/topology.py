"""The exchanges and queues. A party's name holds no dot, so no two of them can collide."""

from dataclasses import dataclass
from typing import Any

MIB = 2**20
#: For a queue that exists only to be looked at.
SMALL_QUEUE: dict[str, Any] = {"x-queue-type": "classic", "x-max-length": 1}


@dataclass(frozen=True)
class Route:
    """A durable direct exchange and the durable queue behind it.

    The routing key is the exchange's name.
    """

    exchange: str
    queue: str
    max_bytes: int
    #: Seconds after which an unread message is of no use to anybody.
    lifetime: int | None = None

    @property
    def arguments(self) -> dict[str, int | str]:
        arguments: dict[str, int | str] = {
            "x-queue-type": "classic",
            "x-max-length-bytes": self.max_bytes,
            # Empty messages weigh nothing in bytes.
            "x-max-length": 100_000,
            "x-overflow": "reject-publish",
        }
        if self.lifetime:
            arguments["x-message-ttl"] = self.lifetime * 1000
        return arguments


def frames(sender: str, recipient: str) -> Route:
    # Permissions go by name alone, so the two names must differ: with one name, the right to
    # publish and the right to consume would each bring half of the right to rebind.
    return Route(
        f"twinless.{sender}.to.{recipient}", f"twinless.{recipient}.from.{sender}", 256 * MIB, 600
    )


def requests(party: str) -> Route:
    name = f"twinless.{party}.requests"
    return Route(name, name, 128 * MIB)


def removals(party: str) -> Route:
    name = f"twinless.{party}.removals"
    return Route(name, name, 256 * MIB)


def replies(party: str) -> str:
    """An exchange. Its routing keys, and the queues of waiting clients, extend its name."""
    return f"twinless.{party}.replies"


def presence(party: str) -> str:
    """A queue without messages, whose consumer is the party's daemon.

    Some versions of RabbitMQ count a queue's consumers only for a user who may configure it. This
    name is one that a reply queue could have, so the party may.
    """
    return f"{replies(party)}.0"
