"""What each peer learned about this party in one run. docs/security.md is the full account."""

from collections.abc import Collection, Iterator

from twinless.daemon.outputs.html.wording import count
from twinless.daemon.outputs.review import Review
from twinless.protocol.kinds import Kind

#: Something about this party, and the parties that learned it.
Disclosure = tuple[str, Collection[str]]


def disclosures(review: Review) -> list[Disclosure]:
    if review.report.alone:
        return []
    return [*_of_rows(review), *_of_result(review), *_of_values(review)]


def _of_rows(review: Review) -> Iterator[Disclosure]:
    summary, job, me = review.summary, review.job, review.summary.party
    yield f"That {me} brought {count(summary.declared[me], 'row')}", job.parties
    if summary.kind is Kind.UNDO and not summary.common:
        return  # an undo aligns the IDs only for an `aligned` file
    yield f"Which IDs all parties hold ({summary.common:,})", job.parties
    if job.align == "open" and summary.leader != me:
        yield f"A guessable hash of each of {me}'s IDs, common or not", [summary.leader]
    else:
        yield f"The other IDs that {me} holds", []


def _of_result(review: Review) -> Iterator[Disclosure]:
    summary, job, me = review.summary, review.job, review.summary.party
    if summary.kind is Kind.UNDO:
        yield f"That {me} agreed to the undo", job.parties
        if review.report.names_ids and summary.leader == me:
            yield "A guessable hash of each ID that was to be restored", job.parties
        return
    if summary.leader != me:
        yield f"How many more duplicates {me}'s limit allowed", [summary.leader]
    if found := len(review.rows):
        yield f"Which rows are duplicates ({found:,}), and which row each one matches", job.parties
        if summary.leader == me:
            yield f"Which row of each group stays, which hints at {me}'s keep rule", job.parties
        yield f"Which duplicates {me} held back, if any; no reason was sent", job.parties
    else:
        yield "That the run found no duplicates", job.parties


def _of_values(review: Review) -> Iterator[Disclosure]:
    summary, job, me = review.summary, review.job, review.summary.party
    compared = summary.kind is not Kind.UNDO and summary.common > 0
    sharing: dict[str, Collection[str]] = {}
    if compared and job.match == "unordered":
        sharing = {"the compared columns": job.parties}
    elif compared:
        sharing = {f"the shared bag “{name}”": bag.peers for name, bag in job.shared_bags.items()}
    for where, parties in sharing.items():
        yield f"What its own values and the duplicates imply about {me}'s in {where}", parties
    if compared and job.method == "classic":
        yield f"Which common rows repeat within {me}'s own columns", job.parties
        for where in sharing:
            yield f"Arithmetic relations between {me}'s rows in {where}", job.parties
    if job.method == "classic" and summary.leader != me:
        for where, parties in sharing.items():
            leader = {summary.leader}.intersection(parties)
            yield f"Those of {me}'s values in {where} that it holds too", leader
    yield f"{'Anything else in' if sharing else 'The content of'} {me}'s cells", []
    yield f"The names of {me}'s columns, files and tables", []
