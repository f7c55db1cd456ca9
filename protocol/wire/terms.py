"""The terms of a job: what all parties must have set alike before any data moves."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.parties import MAX_PARTIES
from twinless.protocol.wire.codec import Message

MAX_TEXT = 600
#: Text from a peer that may end up on a terminal or in a log.
SafeText = Annotated[str, Field(max_length=MAX_TEXT, pattern=r"^[^\p{C}]*$")]
TermName = Literal[
    "parties", "leader", "match", "cleaning", "method", "align", "shared bags", "wire version"
]


class SharedBag(Message):
    name: SafeText
    #: All that fill it, sorted.
    parties: tuple[SafeText, ...] = Field(max_length=MAX_PARTIES)
    cleaning: SafeText

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.parties)}; {self.cleaning})"


class Terms(Message):
    parties: tuple[SafeText, ...] = Field(max_length=MAX_PARTIES)
    leader: SafeText
    match: Literal["ordered", "unordered"]
    #: Any text, so that a method which this version lacks shows as a differing term.
    method: SafeText
    align: Literal["private", "open"]
    #: Under "unordered": how every column is cleaned.
    cleaning: SafeText | None = None
    #: Under "ordered": the bags that this party shares.
    shared_bags: tuple[SharedBag, ...] = ()

    @property
    def shares_values(self) -> bool:
        """Whether this party fills a bag that another fills too."""
        return self.match == "unordered" or bool(self.shared_bags)

    def plain(self, between: Iterable[str] = ()) -> dict[TermName, str]:
        """The terms as a person reads them, with the bags that all of `between` fill."""
        bags = [str(bag) for bag in self.shared_bags if set(between) <= set(bag.parties)]
        terms: dict[TermName, str | None] = {
            "parties": ", ".join(self.parties),
            "leader": self.leader,
            "match": self.match,
            "cleaning": self.cleaning,
            "method": self.method,
            "align": self.align,
            "shared bags": ", ".join(bags),
        }
        return {name: value for name, value in terms.items() if value}


class TermsDiffer(TwinlessError):
    """`term` is `ours` here and something else at `culprit`."""

    def __init__(self, text: str, culprit: str | None, term: TermName, ours: str) -> None:
        super().__init__(text, Reason.TERMS, culprit)
        self.term = term
        self.ours = ours[:MAX_TEXT]


_REMEDIES = {
    "leader": 'Set leader = "NAME" at every party; by default it is the first of `parties`.',
    "shared bags": "Each party that fills a bag declares it, with the same `clean`: "
    'shared_bags.NAME = { columns = ["COLUMN"], with = ["PEER"] }',
}


def differs(peer: str, term: TermName, ours: str, theirs: str) -> TermsDiffer:
    remedy = _REMEDIES.get(term, "Agree on one, and set it at every party.")
    text = f'the term "{term}" differs: {ours} here, {theirs} at {peer}. {remedy}'
    return TermsDiffer(text, peer, term, ours)


def compare(me: str, ours: Terms, peer: str, theirs: Terms) -> None:
    """Raise `TermsDiffer` for the first term on which `peer` disagrees."""
    here, there = ours.plain((me, peer)), theirs.plain((me, peer))
    for term in here | there:
        if here.get(term) != there.get(term):
            raise differs(peer, term, here.get(term, "none"), there.get(term, "none"))
