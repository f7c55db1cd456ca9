"""Turns a local error into the little that peers are told, and that back into words."""

from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run.limits import TooManyRemovals
from twinless.protocol.wire.control import Abort
from twinless.protocol.wire.terms import Terms, TermsDiffer, differs

_ASK = "Its operator sees the cause with `twinless status`."
_EXPLANATIONS = {
    Reason.INPUT: f"{{culprit}} cannot use its source. {_ASK}",
    Reason.SOURCE_CHANGED: "{culprit}'s source changed during the run. Run again.",
    Reason.UNKNOWN_JOB: "{culprit} has no such job. Give the job the same name at every party.",
    Reason.TERMS: 'the term "{term}" differs between parties; {finder} has {value}. '
    "Agree on one, and set it at every party.",
    Reason.LIMIT: f"the run is past a limit that {{finder}} has set. {_ASK}",
    Reason.FEW_COMMON: f"the parties have fewer IDs in common than {{finder}} requires. {_ASK}",
    Reason.BUSY: f"{{culprit}} cannot take the run now. {_ASK}",
    Reason.ABSENT: "{culprit} did not answer {finder}. Run `twinless check` at both.",
    Reason.SILENT: "{culprit} fell silent, says {finder}. Run again once it is back.",
    Reason.STALLED: f"the run made no progress at {{culprit}}, says {{finder}}. {_ASK}",
    Reason.BAD_MESSAGE: f"{{finder}} received a message that breaks the protocol. {_ASK}",
    Reason.REFUSED: f"{{finder}} refused the list of rows to remove. {_ASK}",
    Reason.CANCELLED: "{culprit} cancelled the run.",
    Reason.UNKNOWN_RUN: "{culprit} has no record of the run. Run again.",
    Reason.LOCAL: f"the run failed at {{culprit}}, for a reason on its own machine. {_ASK}",
}


class RemoteError(TwinlessError):
    """A failure of which this party knows only what `finder` told it."""

    def __init__(self, text: str, abort: Abort) -> None:
        culprit = abort.finder if abort.reason is Reason.TERMS else abort.culprit
        super().__init__(text, abort.reason, culprit)
        self.finder = abort.finder


def to_abort(error: TwinlessError, me: str) -> Abort:
    """What peers may know of `error`. Its text stays here."""
    term, value = (error.term, error.ours) if isinstance(error, TermsDiffer) else (None, None)
    return Abort(
        reason=error.reason,
        finder=me,
        culprit=error.culprit or me,
        term=term,
        value=value,
        percent=error.percent if isinstance(error, TooManyRemovals) else None,
    )


def from_abort(abort: Abort, terms: Terms) -> TwinlessError:
    """A peer's `abort` in words, for a party whose own terms are `terms`."""
    if abort.percent is not None:
        return TooManyRemovals(abort.culprit, abort.percent)
    if abort.term and abort.value:
        ours = terms.plain((abort.finder, abort.culprit)).get(abort.term, abort.value)
        if ours != abort.value:
            return differs(abort.finder, abort.term, ours, abort.value)
    return RemoteError(_EXPLANATIONS[abort.reason].format(**abort.model_dump()), abort)


def forgotten(leader: str) -> TwinlessError:
    text = (
        f"{leader} has no record of this run, but this party has voted, so it keeps its promise. "
        f"Have {leader} put back its newest journal. If that is lost, see `twinless cancel --help`."
    )
    return TwinlessError(text, Reason.UNKNOWN_RUN, leader)


def absent(peer: str, seconds: float, *, wrong_key: bool) -> TwinlessError:
    text = (
        f"{peer} is up but cannot open our messages. Compare the public keys pinned at both ends."
        if wrong_key
        else f"{peer} did not answer in {seconds:g} s. Start its daemon, or run `twinless check`."
    )
    return TwinlessError(text, Reason.ABSENT, peer)


def silent(peer: str, seconds: float) -> TwinlessError:
    text = f"{peer} has been silent for {seconds:g} s. Run again once it is back."
    return TwinlessError(text, Reason.SILENT, peer)


def stalled(peer: str, seconds: float) -> TwinlessError:
    text = (
        f"{peer} is up, but for {seconds:g} s nothing that the run needs has passed between us. "
        "Check the broker's limits on queue and message size."
    )
    return TwinlessError(text, Reason.STALLED, peer)
