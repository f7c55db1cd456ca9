"""The middle stages: rows become fingerprints, and blinded batches of those become tags."""

from twinless.protocol.engine.script import Script, advance, on_table, receive, send, together
from twinless.protocol.errors import bad_message
from twinless.protocol.methods.base import Method
from twinless.protocol.parties import Parties
from twinless.protocol.run.data import RunData
from twinless.protocol.wire.codec import Message


class DoneBatches(Message):
    """For each batch a byte: 1 if the leader has its tags from an earlier epoch."""

    finished: bytes


def fingerprint(method: Method, rows: int) -> Script[tuple[int, int]]:
    """Returns the numbers of blank and of protected common rows. The method sets up meanwhile."""
    done = blank = protected = 0

    def hash_rows() -> Script[None]:
        nonlocal done, blank, protected
        while done < rows:
            progress = yield from on_table(RunData.fingerprint_chunk, method.multiset_hash(), done)
            done, blank, protected = progress
            yield from advance(done, rows)

    yield from together([hash_rows(), method.set_up()])
    return blank, protected


def tag(parties: Parties, method: Method, common: int, window: int) -> Script[int]:
    """Returns the number of batches. The leader keeps their tags."""
    size = method.batch_rows
    finished = yield from _done_batches(parties, -(-common // size))
    todo = [batch for batch, done in enumerate(finished) if not done]
    done = common - sum(min(size, common - batch * size) for batch in todo)

    def tag_batch(batch: int) -> Script[None]:
        nonlocal done
        start, stop = batch * size, min((batch + 1) * size, common)
        fingerprints = yield from on_table(RunData.fingerprints, start, stop)
        tags = yield from method.tag(batch, fingerprints)
        if tags is not None:
            yield from on_table(RunData.keep_tags, batch, tags)
        done += stop - start
        yield from advance(done, common)

    yield from advance(done, common)
    yield from together(map(tag_batch, todo), window)
    return len(finished)


def _done_batches(parties: Parties, batches: int) -> Script[bytes]:
    if parties.leads:
        finished = yield from on_table(RunData.finished_batches, batches)
        for follower in parties.followers:
            yield from send(follower, DoneBatches(finished=finished))
        return finished
    finished = (yield from receive(parties.leader, DoneBatches)).finished
    if len(finished) != batches:
        raise bad_message(parties.leader, "the wrong number of batches")
    return finished
