"""The work of each stage, as scripts: source, alignment, fingerprints, tags, groups, removal."""

from pydantic import Field, NonNegativeInt, PositiveInt

from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.engine.effects import Counts, RunParams
from twinless.protocol.engine.script import Script, advance, on_table, receive, send, together
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.methods.base import Method, Setting
from twinless.protocol.methods.choice import MethodFactory
from twinless.protocol.psi.stage import align
from twinless.protocol.run.data import Proposal, RunData, TableInfo
from twinless.protocol.run.states import State
from twinless.protocol.wire.codec import Message
from twinless.protocol.wire.terms import require_partners, spanning

#: Batches in flight, times the number of peers. It bounds memory at every party.
_MAX_IN_FLIGHT = 64
_LIST_PIECE_BYTES = 2**20


class Ready(Message):
    """A party has read its table."""

    rows: NonNegativeInt
    #: Its share of the run key.
    contribution: bytes = Field(min_length=32, max_length=32)
    #: Whether it has the common IDs from an earlier epoch.
    aligned: bool
    window: PositiveInt


class DoneBatches(Message):
    """For each batch a byte: 1 if the leader has its tags from an earlier epoch."""

    finished: bytes


class Removals(Message):
    """A piece of the `Proposal`: one bit for each common row, in the agreed order."""

    bits: bytes
    spared: bytes
    ledger_stamp: bytes


class Stages:
    """One epoch's way through the stages. Each leaves here what the later ones need."""

    _table_info: TableInfo
    _ready: dict[str, Ready]
    _shared: frozenset[bytes]
    _window: int
    _common: int
    _method: Method
    _proposal: Proposal

    def __init__(self, params: RunParams, method: MethodFactory) -> None:
        self._params, self._parties, self._make_method = params, params.parties, method
        #: Every party's terms, as the greetings bring them.
        self.terms = {params.parties.me: params.terms}
        self.tally: Counts | None = None
        self.prepared = False

    def script_for(self, state: State) -> Script[None] | None:
        stage = {
            State.READING: self._read,
            State.JOINING: self._join,
            State.ALIGNING: self._align,
            State.FINGERPRINTING: self._fingerprint,
            State.TAGGING: self._tag,
            State.PROPOSING: self._propose,
            State.CHECKING: self._check,
        }.get(state)
        return stage() if stage else None

    def _read(self) -> Script[None]:
        self._table_info = yield from on_table(RunData.open)

    def _join(self) -> Script[None]:
        self._shared = spanning(self._parties.me, self.terms)
        require_partners(self._params.lone_bags, self._shared)
        yield from self._read()
        ours = Ready(
            rows=self._table_info.declared,
            contribution=self._table_info.contribution,
            aligned=self._table_info.aligned,
            window=self._params.window,
        )
        self._ready = {self._parties.me: ours}
        for peer in self._parties.peers:
            yield from send(peer, ours)
        for peer in self._parties.peers:
            self._ready[peer] = yield from receive(peer, Ready)
            if self._ready[peer].rows > self._params.max_peer_rows:
                raise TwinlessError(
                    f"{peer} declares {self._ready[peer].rows:,} rows, more than the "
                    f"{self._params.max_peer_rows:,} allowed. To accept, raise limits.peer_rows.",
                    Reason.LIMIT,
                    peer,
                )
        wanted = max(ready.window for ready in self._ready.values())
        self._window = min(wanted, _MAX_IN_FLIGHT // len(self._parties.peers))
        shares = [
            derive("share", self._ready[party].contribution, self.terms[party].encode())
            for party in self._parties.names
        ]
        yield from on_table(RunData.bind, derive("run key", self._params.run, *shares))

    def _declared(self) -> dict[str, int]:
        return {party: self._ready[party].rows for party in self._parties.names}

    def _align(self) -> Script[None]:
        aligned = frozenset(party for party, ready in self._ready.items() if ready.aligned)
        self._common = yield from align(
            self._parties, self._params.terms.align, self._declared(), aligned, self._window
        )
        yield from on_table(RunData.keep_alignment)

    def _fingerprint(self) -> Script[None]:
        if not self._common:
            return
        leader_spans = bool(spanning(self._parties.leader, self.terms))
        setting = Setting(self._parties, self._common, leader_spans, self._table_info.method_secret)
        self._method = self._make_method(self._params.terms, setting)
        yield from together([self._hash_rows(), self._method.set_up()])

    def _hash_rows(self) -> Script[None]:
        yield from on_table(RunData.begin_fingerprints, self._method.fold(), self._shared)
        while (done := (yield from on_table(RunData.fingerprint_more))) is not None:
            yield from advance(done, self._table_info.rows)

    def _tag(self) -> Script[None]:
        if not self._common:
            return
        size = self._method.batch_rows
        finished = yield from self._done_batches(-(-self._common // size))
        todo = [batch for batch, done in enumerate(finished) if not done]
        done = self._common - sum(min(size, self._common - batch * size) for batch in todo)

        def tag_batch(batch: int) -> Script[None]:
            nonlocal done
            start, stop = batch * size, min((batch + 1) * size, self._common)
            fingerprints = yield from on_table(RunData.fingerprints, start, stop)
            tags = yield from self._method.tag(batch, fingerprints)
            if tags is not None:
                yield from on_table(RunData.keep_tags, batch, tags)
            done += stop - start
            yield from advance(done, self._common)

        yield from advance(done, self._common)
        yield from together(map(tag_batch, todo), self._window)

    def _done_batches(self, batches: int) -> Script[bytes]:
        if self._parties.leads:
            finished = yield from on_table(RunData.finished_batches, batches)
            for follower in self._parties.followers:
                yield from send(follower, DoneBatches(finished=finished))
            return finished
        done_batches = yield from receive(self._parties.leader, DoneBatches)
        if len(done_batches.finished) != batches:
            raise bad_message(self._parties.leader, "the wrong number of batches")
        return done_batches.finished

    def _propose(self) -> Script[None]:
        self._proposal, sizes = yield from on_table(RunData.propose, self._params.max_removed)
        yield from self._count(sizes)

    def put_to_vote(self) -> Script[None]:
        *whole, stamp = self._proposal
        lists = (split(bits, _LIST_PIECE_BYTES) or [b""] for bits in whole)
        for index, (bits, spared) in enumerate(zip(*lists, strict=True)):
            piece = Removals(bits=bits, spared=spared, ledger_stamp=stamp)
            for follower in self._parties.followers:
                yield from send(follower, piece, index)
        yield from self._prepare()

    def _check(self) -> Script[None]:
        leader, count = self._parties.leader, -(-self._common // (8 * _LIST_PIECE_BYTES)) or 1
        pieces = yield from together(receive(leader, Removals, index) for index in range(count))
        proposal = Proposal(
            b"".join(piece.bits for piece in pieces),
            b"".join(piece.spared for piece in pieces),
            pieces[0].ledger_stamp,
        )
        yield from on_table(RunData.accept, leader, proposal, self._params.max_removed)
        yield from self._count(None)
        yield from self._prepare()

    def _count(self, group_sizes: dict[int, int] | None) -> Script[None]:
        removed, spared = yield from on_table(RunData.counts)
        self.tally = Counts(
            rows=self._table_info.rows,
            declared=self._declared(),
            common=self._common,
            removed=removed,
            spared=spared,
            group_sizes=group_sizes,
        )

    def _prepare(self) -> Script[None]:
        if not self._params.dry_run:
            yield from on_table(RunData.prepare)
        self.prepared = True

    def recover(self) -> Script[None]:
        """After a restart in doubt."""
        if not self._params.dry_run:
            yield from on_table(RunData.recover)
