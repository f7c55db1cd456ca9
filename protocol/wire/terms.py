"""The terms of a job: what all parties must have set alike before any data moves."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import Field

from twinless.protocol.crypto.hashing import derive
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.parties import MAX_PARTIES
from twinless.protocol.wire.codec import Message

#: Text from a peer that may end up on a terminal or in a log.
SafeText = Annotated[str, Field(max_length=600, pattern=r"^[^\p{C}]*$")]
TermName = Literal["parties", "match", "method", "align", "bags", "cleaning", "wire version"]

#: The label of the one bag that unordered matching has.
EVERYTHING = b""


def bag_label(name: str) -> bytes:
    """How a named bag is known between parties; its name may well be a column's."""
    return derive("bag label", name.casefold(), size=16)


class Bag(Message):
    label: bytes
    cleaning: SafeText


class Terms(Message):
    parties: tuple[SafeText, ...] = Field(max_length=MAX_PARTIES)
    match: Literal["ordered", "unordered"]
    method: Literal["oblivious", "classic ffdhe3072", "classic ffdhe2048"]
    align: Literal["private", "open"]
    #: The bags that this party offers to share. Those that another party offers too span them.
    bags: tuple[Bag, ...] = ()

    def plain(self) -> dict[TermName, str]:
        """The terms that must simply be equal, as a person would read them."""
        return {
            "parties": ", ".join(self.parties),
            "match": self.match,
            "method": self.method,
            "align": self.align,
        }


class TermsDiffer(TwinlessError):
    """`term` is `ours` here and something else at `culprit`."""

    def __init__(self, text: str, culprit: str | None, term: TermName, ours: str) -> None:
        super().__init__(text, Reason.TERMS, culprit)
        self.term = term
        self.ours = ours


def differs(peer: str, term: TermName, ours: str, theirs: str) -> TermsDiffer:
    return TermsDiffer(
        f'the term "{term}" differs: {ours} here, {theirs} at {peer}. '
        "Agree on one, and set it at every party.",
        peer,
        term,
        ours,
    )


def compare(ours: Terms, theirs: Terms, peer: str) -> None:
    """Raise `TermsDiffer` for the first term on which `peer` disagrees."""
    their_plain = theirs.plain()
    for term, value in ours.plain().items():
        if value != their_plain[term]:
            raise differs(peer, term, value, their_plain[term])
    cleanings = {bag.label: bag.cleaning for bag in theirs.bags}
    for bag in ours.bags:
        if cleanings.get(bag.label, bag.cleaning) != bag.cleaning:
            raise differs(peer, "cleaning", bag.cleaning, cleanings[bag.label])


def spanning(party: str, terms: Mapping[str, Terms]) -> frozenset[bytes]:
    """The labels of `party`'s bags that some other party fills too."""
    elsewhere = {bag.label for name in terms if name != party for bag in terms[name].bags}
    return frozenset(bag.label for bag in terms[party].bags) & elsewhere


def require_partners(lone_bags: Iterable[str], shared: frozenset[bytes]) -> None:
    """A bag of one column means nothing unless it spans parties, so one side has misspelt it."""
    for name in lone_bags:
        if bag_label(name) not in shared:
            raise TermsDiffer(
                f'the term "bags" differs: the bag "{name}" has one column here and no peer names '
                "it. Give it the same name at the parties that share it, or remove it.",
                None,
                "bags",
                "a bag that no other party names",
            )
