"""Expected failures.

An error has two faces. Its text is for this party's operator and may name a column, a path or a
line. Its `Reason` is all that a peer, a log or a metric gets to see.
"""

from enum import StrEnum


class Reason(StrEnum):
    """Why a run failed, in words that give nothing away."""

    INPUT = "input"
    SOURCE_CHANGED = "source_changed"
    UNKNOWN_JOB = "unknown_job"
    TERMS = "terms"
    LIMIT = "limit"
    FEW_COMMON = "few_common"
    BUSY = "busy"
    ABSENT = "absent"
    SILENT = "silent"
    STALLED = "stalled"
    BAD_MESSAGE = "bad_message"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    UNKNOWN_RUN = "unknown_run"
    LOCAL = "local"


class TwinlessError(Exception):
    """A failure that one or two lines explain: the cause, then the remedy."""

    default_reason = Reason.LOCAL

    def __init__(self, text: str, reason: Reason | None = None, culprit: str | None = None) -> None:
        super().__init__(text)
        self.reason = reason or self.default_reason
        #: The party at fault, if it is not this one.
        self.culprit = culprit


class InputError(TwinlessError):
    """A setting, a request or a table cannot be used as it is."""

    default_reason = Reason.INPUT


class SourceChanged(TwinlessError):
    """The source is no longer what the run read."""

    default_reason = Reason.SOURCE_CHANGED


class BadMessage(TwinlessError):
    """A peer sealed something that the protocol does not allow."""

    default_reason = Reason.BAD_MESSAGE


def install_hint(extra: str) -> str:
    """How to get an extra. The project is installed from its clone, not from an index."""
    return f'run `pip install ".[{extra}]"` in the clone of twinless'


def bad_message(peer: str | None, what: str) -> BadMessage:
    """Blame `peer`, or some follower where the fault shows only in their sum."""
    return BadMessage(
        f"{peer or 'a follower'} sent {what}. Have its operator check its daemon, then run again.",
        culprit=peer,
    )
