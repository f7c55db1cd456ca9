"""Shows what the record of removals says about one row."""

from collections.abc import Iterator, Sequence

from twinless.daemon.cli.terminal import facts, moment, say
from twinless.daemon.control.messages import RowId
from twinless.daemon.journal.explain import RemovedRow
from twinless.daemon.settings.config import Config


def show_explanation(row: RowId, removals: Sequence[RemovedRow], config: Config) -> None:
    name = f"Row {_text(row)}"
    if not removals:
        say(f"{name} was never removed: it is not on {config.name}'s record of removals.", "bold")
        say("It may wait in a plan: see plan.csv. Otherwise check the spelling of the ID.")
    elif standing := [removal for removal in removals if not removal.undone]:
        twin = standing[-1].kept_id
        say(f"{name} was removed{f', as a duplicate of {_text(twin)}' if twin else ''}.", "bold")
    else:
        say(f"{name} is back: it was removed, and that was undone.", "bold")
    for removal in removals:
        say()
        facts(list(_facts(removal, config)))


def _facts(removal: RemovedRow, config: Config) -> Iterator[tuple[str, str]]:
    yield "run", removal.run
    yield "job", removal.job
    yield "when", moment(removal.at)
    yield "twin", _text(removal.kept_id or "not recorded by that version of twinless")
    yield "effect", _effect(removal, config)
    yield "asked by", _person(removal.requested_by, removal.leader)
    if approval := removal.approval:
        yield "approved", f"by {approval.who or 'a program'} on {moment(approval.at)}"
        yield "planned in", approval.run
    else:
        yield "approved", f"no approval was required at {config.name}"
    if undone := removal.undone:
        yield "undone", f"by {_person(undone.requested_by, undone.party)} on {moment(undone.at)}"
        yield "undo", undone.run


def _effect(removal: RemovedRow, config: Config) -> str:
    if removal.deleted:
        return f"archived and deleted from {config.name}'s table"
    job = config.jobs.get(removal.job)
    folder = job.output / removal.run if job else "the run's output folder"
    return f"the source was only read; the row is left out of `kept` in {folder}"


def _person(who: str | None, party: str | None) -> str:
    return f"{who} at {party}" if who else party or "an unknown party"


def _text(row: RowId) -> str:
    return row if isinstance(row, str) else f"({', '.join(row)})"
