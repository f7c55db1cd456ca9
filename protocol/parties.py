"""Who takes part in a run, as one party sees it."""

from dataclasses import dataclass

MAX_PARTIES = 8
#: Safe as part of a queue name, a file name and a permission pattern.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"


@dataclass(frozen=True)
class Parties:
    me: str
    leader: str
    #: Sorted, so that every party derives the same order.
    names: tuple[str, ...]

    @property
    def leads(self) -> bool:
        return self.me == self.leader

    @property
    def followers(self) -> tuple[str, ...]:
        return tuple(party for party in self.names if party != self.leader)

    @property
    def peers(self) -> tuple[str, ...]:
        return tuple(party for party in self.names if party != self.me)

    @property
    def other_followers(self) -> tuple[str, ...]:
        return tuple(party for party in self.followers if party != self.me)
