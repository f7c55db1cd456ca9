"""One party's state machine for one run. It is fed events and the time, and queues effects.

The stages' work is in `stages`; this file opens epochs and decides the outcome, by two-phase
commit. A vote holds for one epoch: by opening another, the leader gives up the old votes for good.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from math import inf
from typing import Any, TypeAlias

from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.effects import Call, Halt, Transmit
from twinless.protocol.engine.script import Advance, OnTable, Script
from twinless.protocol.engine.session import Session
from twinless.protocol.errors import Reason, TwinlessError, bad_message
from twinless.protocol.methods.choice import MethodFactory, choose_method
from twinless.protocol.run.aborts import forgotten, from_abort, to_abort
from twinless.protocol.run.checkpoint import Checkpoint, Counts, SaveCheckpoint
from twinless.protocol.run.data import RunData
from twinless.protocol.run.inbound import InboundFrame
from twinless.protocol.run.params import RunParams
from twinless.protocol.run.stages import STAGES, Epoch
from twinless.protocol.run.states import COMMITTED, FOLLOWER_MOVES, LEADER_MOVES, OVER, Event, State
from twinless.protocol.run.timeouts import Timeouts
from twinless.protocol.wire.control import (
    Abort,
    Commit,
    Committed,
    Control,
    Hello,
    Mismatch,
    Rejoin,
    Vote,
    encrypt_control,
)
from twinless.protocol.wire.frames import WIRE_VERSION
from twinless.protocol.wire.terms import compare, differs

Effect: TypeAlias = Transmit | SaveCheckpoint | Call | Halt

#: A party that crashes again and again must not keep a run alive for ever.
MAX_EPOCHS = 100
#: Before a forced cancel takes effect, a leader that is there after all has this long to answer.
FORCE_SECONDS = 3


class Party:
    def __init__(
        self,
        params: RunParams,
        keyring: Keyring,
        checkpoint: Checkpoint,
        now: float,
        method: MethodFactory = choose_method,
    ) -> None:
        self.params, self._parties = params, params.parties
        self._keyring, self._method = keyring, method
        self.state, self.epoch, self._counts = checkpoint.state, checkpoint.epoch, checkpoint.counts
        #: To be carried out in order.
        self.effects: deque[Effect] = deque()
        self._abort = checkpoint.abort
        #: Why this party gave up, or would if it were not prepared. `_abort` is for the peers.
        self.error = from_abort(self._abort, params.terms) if self._abort else None
        self._forced_at = inf
        #: Why a prepared follower may wait in vain, for its operator.
        self.doubt: TwinlessError | None = None
        #: At the leader: parties that have yet to prepare, and followers yet to confirm the commit.
        self._unvoted = set(self._parties.names)
        self.unconfirmed = set(self._parties.followers)
        self._moves = LEADER_MOVES if self._parties.leads else FOLLOWER_MOVES
        self._tickets = count()
        self._now = now
        self._timeouts = Timeouts(params, now)
        self._session = self._new_session()
        #: Every party's terms, as the greetings bring them.
        self._terms = {self._parties.me: params.terms}

    @property
    def progress(self) -> Advance:
        return self._session.progress

    # Events

    def start(self, now: float) -> None:
        """Begin the run, or go on from the checkpoint."""
        with self._at(now):
            self._move(Event.START)

    def fail(self, error: TwinlessError, now: float) -> None:
        """Give up, unless it is too late. A prepared follower can only ask the leader to."""
        with self._at(now):
            raise error

    def abandon(self, error: TwinlessError, now: float) -> None:
        """Give up even after voting. Only an operator can know that this is safe."""
        self._forced_at = min(self._forced_at, now)
        self.fail(error, now)

    def receive(self, inbound: InboundFrame, now: float) -> None:
        if inbound.peer not in self._parties.peers:
            return
        with self._at(now):
            if inbound.control is not None:
                self._on_control(inbound, inbound.control)
                return
            progress = self._session.receive(inbound.peer, inbound.header, inbound.frame)
            if progress is not None:
                self._timeouts.heard(inbound.peer, now)
            if progress:
                self._timeouts.progress(now)

    def returned(self, ticket: int, result: Any, now: float) -> None:
        """A `Call` has come back, with its value or with a `TwinlessError`."""
        if not self._session.expects(ticket):
            return
        with self._at(now):
            if isinstance(result, TwinlessError):
                raise result
            self._session.returned(ticket, result)

    def tick(self, now: float) -> None:
        """Repeat whatever is unanswered, and give up on whoever has been silent too long."""
        with self._at(now):
            if self._session.tick():
                self._timeouts.progress(now)
            self._ask()
            self._check_patience()

    @contextmanager
    def _at(self, now: float) -> Iterator[None]:
        """Handle one event, and whatever it sets off."""
        self._now = now
        try:
            yield
            self._session.scheduler.run()
        except TwinlessError as error:
            if self.state is State.PREPARED and not self.error:
                self.error = error
                self._ask()
            self._give_up(Event.FAIL, error, to_abort(error, self._parties.me))
            self._session.scheduler.run()

    # Moves

    def _move(self, event: Event, epoch: int | None = None) -> None:
        target = self._moves.get((self.state, event))
        if target is None:
            return
        if target is State.GREETING:
            self._open_epoch(self.epoch + 1 if epoch is None else epoch)
        promised = self.state is State.PREPARED and target is not State.GREETING
        self.state = target
        self._session.progress = Advance(0, 0)
        # An abort is announced unrecorded, so that a full disk cannot hold it up. After a crash
        # the run could only go on in a new epoch, which any party that has heard of it refuses.
        # A forced one must outlast a crash, or the vote would stand with nothing prepared.
        if target is not State.ABORTING or event is Event.FORCE:
            checkpoint = Checkpoint(
                state=target, epoch=self.epoch, counts=self._counts, abort=self._abort
            )
            # A write that fails may yet reach the disk, so a promise is never given up on.
            self.effects.append(
                SaveCheckpoint(checkpoint, binding=promised or target in COMMITTED | OVER)
            )
        self._enter(event)
        self._ask()

    def _enter(self, event: Event) -> None:
        alone, together = STAGES[self.params.purpose.kind]
        match self.state:
            case State.READING:
                self._call(OnTable(alone, ()), self._finish)
            case State.GREETING if self.error:
                raise self.error  # the vote that held it back is void
            case State.JOINING:
                epoch = Epoch(self.params, self._terms, self._method, self._move, self._note)
                self._session.scheduler.start(together(epoch), lambda _: self._prepared())
            case State.PREPARED if event is Event.START:
                self._call(OnTable(RunData.recover, ()), lambda: None)
            case State.COMMITTING:
                self._call(OnTable(RunData.commit, (), binding=True), self._finish)
            case State.ABORTING:
                self._call(OnTable(RunData.roll_back, (), binding=True), self._finish)
            case State.CONFIRMING:
                self._timeouts = Timeouts(self.params, self._now)
                self._count_confirmations()
            case State.DONE:
                self._end_epoch()
                if not self._parties.leads:
                    self._tell(self._parties.leader, Committed())

    def _call(self, work: OnTable, then: Callable[[], None]) -> None:
        def script() -> Script[None]:
            yield work

        self._session.scheduler.start(script(), lambda _: then())

    def _finish(self) -> None:
        self._move(Event.FINISH)

    def _note(self, counts: Counts) -> None:
        self._counts = counts

    def _prepared(self) -> None:
        if self._parties.leads:
            self._count_vote(self._parties.me)
        else:
            self._finish()

    def _new_session(self) -> Session:
        emit = self.effects.append
        return Session(self._keyring, self.params.run, self.epoch, emit, self._tickets)

    def _end_epoch(self) -> None:
        self.effects.append(Halt())
        self._session.close()
        self._session = self._new_session()

    def _open_epoch(self, epoch: int) -> None:
        if epoch > MAX_EPOCHS:
            raise TwinlessError(
                f"the parties have restarted {MAX_EPOCHS} times during this run. "
                "Find out which one keeps crashing, and why.",
                Reason.STALLED,
            )
        self.epoch, self.doubt = epoch, None
        self._unvoted = set(self._parties.names)
        self._timeouts = Timeouts(self.params, self._now)
        self._end_epoch()

    def _give_up(self, event: Event, error: TwinlessError, abort: Abort) -> None:
        if (self.state, event) not in self._moves:
            return
        self.error, self._abort = self.error or error, abort
        peers_know_of_run = self.epoch or not self._parties.leads
        if event is Event.FAIL and peers_know_of_run:
            for peer in self._parties.peers:
                self._tell(peer, abort)
        self._end_epoch()
        self._move(event)

    # Control messages

    def _tell(self, peer: str, control: Control) -> None:
        frame = encrypt_control(self._keyring, peer, self.params.run, self.epoch, control)
        self.effects.append(Transmit(peer, frame))

    def _greet(self, peer: str) -> None:
        hello = Hello(
            purpose=self.params.purpose,
            terms=self.params.terms,
            ephemeral=self._session.public_key.point,
            heard=peer in self._session.channels,
        )
        self._tell(peer, hello)

    def _ungreeted(self) -> list[str]:
        return [peer for peer in self._parties.peers if peer not in self._session.channels]

    def _ask(self) -> None:
        """Send the message whose answer this state awaits."""
        if self.state is State.GREETING:
            for peer in self._ungreeted():
                self._greet(peer)
        elif self.state is State.REJOINING:
            self._tell(self._parties.leader, Rejoin())
        elif self.state is State.PREPARED:
            # Only a new epoch frees a follower that wants out. One that has restarted asks for it
            # too: it has lost its table's locks, and messages that a slower follower may need.
            stands = self._session.channels and not self.error
            self._tell(self._parties.leader, Vote() if stands else Rejoin())
        elif self.state in COMMITTED and self.state is not State.DONE and self._parties.leads:
            for peer in sorted(self.unconfirmed):
                self._tell(peer, Commit())

    def _on_control(self, inbound: InboundFrame, control: Control | Mismatch) -> None:
        peer, current = inbound.peer, inbound.header.epoch == self.epoch
        from_leader = peer == self._parties.leader
        match control:
            case Hello():
                if from_leader and inbound.header.epoch > self.epoch:
                    self._move(Event.NEW_EPOCH, inbound.header.epoch)
                if inbound.header.epoch == self.epoch:
                    self._on_hello(peer, control)
            case Rejoin() if current and self._parties.leads:
                self._move(Event.NEW_EPOCH)
            case Vote() if current and self.state is State.VOTING:
                self._count_vote(peer)
            case Commit() if current and from_leader:
                self._move(Event.COMMIT)
            case Committed() if self.state in COMMITTED:
                self.unconfirmed.discard(peer)
                self._count_confirmations()
            case Abort() if not {control.finder, control.culprit} <= set(self._parties.names):
                raise bad_message(peer, "an abort that blames a stranger")
            case Abort(reason=Reason.UNKNOWN_RUN) if from_leader and self.state is State.PREPARED:
                self.doubt = forgotten(peer)  # it may have committed, and then lost its journal
            case Abort():
                # A leader that crashed before recording its abort may commit in a later epoch.
                decides = from_leader and inbound.header.epoch >= self.epoch
                event = Event.ABORT if decides else Event.FAIL
                self._give_up(event, from_abort(control, self.params.terms), control)
            case Mismatch(what="key"):
                self._timeouts.wrong_keys.add(peer)
            case Mismatch(version=version):
                raise differs(peer, "wire version", str(WIRE_VERSION), str(version))

    def _on_hello(self, peer: str, hello: Hello) -> None:
        fresh = self.state is State.GREETING and peer not in self._session.channels
        if fresh:
            if hello.purpose != self.params.purpose:
                raise bad_message(peer, "a greeting for a different run")
            compare(self._parties.me, self.params.terms, peer, hello.terms)
            self._session.connect(peer, hello.ephemeral)
            self._terms[peer] = hello.terms
            self._timeouts.heard(peer, self._now)
        if not hello.heard and peer in self._session.channels:
            self._greet(peer)
        if fresh and not self._ungreeted():
            self._move(Event.FINISH)

    def _count_vote(self, party: str) -> None:
        self._unvoted.discard(party)
        if not self._unvoted:
            self._move(Event.FINISH)

    def _count_confirmations(self) -> None:
        if self.state is State.CONFIRMING and not self.unconfirmed:
            self._move(Event.FINISH)

    def _check_patience(self) -> None:
        if self.error and self._now - self._forced_at > FORCE_SECONDS:
            self._give_up(Event.FORCE, self.error, to_abort(self.error, self._parties.me))
        if self.state is State.CONFIRMING:
            # Whoever is still away will ask, and be answered from the journal.
            if self._now - self._timeouts.since > self.params.patience:
                self._move(Event.FINISH)
        elif self.epoch:
            if self.state is State.GREETING and self.epoch == 1:
                self._timeouts.require_greeting(self._ungreeted(), self._now)
            awaited = self._ungreeted() if self.state is State.GREETING else self._session.awaited()
            voters = sorted(self._unvoted - {self._parties.me})
            needed = voters if self._parties.leads else [self._parties.leader]
            cut_off = [peer for peer, channel in self._session.channels.items() if channel.has_gaps]
            self._timeouts.require_life([*awaited, *needed], cut_off, self._now)
