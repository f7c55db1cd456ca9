"""One party's daemon, reduced to what its switchboard, runner and crew do with a `Party`.

Everything that it does is a numbered *step*, and a mishap can be put before any of them.
"""

from collections import deque
from functools import partial

from tests.simulation.standins import Ring, RunStore, Source
from twinless.protocol.engine.effects import Call, Checkpoint, Halt, Record, Settle, Transmit
from twinless.protocol.engine.script import Compute
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.psi.id_set import IdSet
from twinless.protocol.run.aborts import to_abort
from twinless.protocol.run.data import RunData
from twinless.protocol.run.inbound import answer_for_past, answer_for_unknown, inspect_frame
from twinless.protocol.run.party import TICK, Party
from twinless.protocol.run.states import COMMITTED, OVER, State
from twinless.protocol.wire.frames import Channel
from twinless.protocol.wire.terms import compare


class _Died(Exception):
    """Cuts a step short."""


class Node:
    def __init__(self, world, params, keyring, rows):
        self._world, self.name, self.params, self.keyring = (
            world,
            params.parties.me,
            params,
            keyring,
        )
        self.source, self.shelf = Source(rows, self._step), RunStore(self._step)
        self.journal = {params.run: Checkpoint()} if params.parties.leads else {}
        self.party = self.error = self.ended = None
        self.up, self.steps = True, 0
        #: Seconds that a call of this function takes.
        self.slow = {}
        self._mishaps, self._mail = [], []
        self._life = self._shift = 0
        self._failing_call = self._failing_journal = False
        self._forget()

    @property
    def checkpoint(self):
        return self.journal.get(self.params.run)

    @property
    def state(self):
        """As the journal has it."""
        return self.checkpoint and self.checkpoint.state

    # Mishaps

    def at(self, state, mishap, later=0):
        """Call `mishap(self)` `later` steps after the machine is first in `state`, or from now."""
        self._mishaps.append([state, later, mishap])

    def crash(self, downtime=1):
        self.up, self.party = False, None
        self._forget()
        self._world.after(downtime, self.boot)

    def lose_table_process(self):
        if self.party and self.party.state not in COMMITTED | OVER | {State.ABORTING}:
            self._restart(None)

    def cancel(self):
        if self.party:
            self._feed(self.party.fail, TwinlessError("cancelled.", Reason.CANCELLED))

    def force(self):
        self._feed(self.party.abandon, TwinlessError("cancelled.", Reason.CANCELLED))

    def fail_next_call(self):
        self._failing_call = True

    def fail_next_record(self):
        self._failing_journal = True

    def change_source(self):
        self.source.rows = {row_id: {"x": "changed"} for row_id in self.source.rows}

    # Steps

    def _step(self):
        self.steps += 1
        life = self._life
        for planned in list(self._mishaps):
            state, later, mishap = planned
            if state is None or (self.party and self.party.state is state):
                planned[:2] = None, later - 1
                if not later:
                    self._mishaps.remove(planned)
                    mishap(self)
                    if life != self._life:
                        raise _Died

    def _do(self, life, action, *args):
        if life == self._life:
            try:
                self._step()
                action(*args)
            except _Died:
                pass

    def _soon(self, action, *args, seconds=None):
        delay = self._world.pause() if seconds is None else seconds
        self._world.after(delay, self._do, self._life, action, *args)

    def _forget(self):
        self._life += 1
        self._data, self._table_calls, self._carrying = None, deque(), False

    # The switchboard

    def boot(self):
        self.up = True
        if self.checkpoint is None or self.state in OVER:
            self.shelf.clear()
        else:
            self._take_up()
            self._feed(self.party.start)
        mail, self._mail = self._mail, []
        for peer, frame in mail:
            self._world.carry(peer, self.name, frame)

    def take(self, peer, frame):
        if self.up:
            self._do(self._life, self._route, peer, frame)
        else:
            self._mail.append((peer, frame))

    def _route(self, peer, frame):
        inbound, notice = inspect_frame(self.keyring, peer, frame)
        if notice:
            self._world.send(self.name, peer, notice)
        if inbound is None:
            return
        run = inbound.header.run
        if not self.party and run not in self.journal and inbound.invites:
            self._admit(inbound)
        if self.party and run == self.params.run:
            self._feed(self.party.receive, inbound)
        elif inbound.header.channel is not Channel.DATA:
            past = self.journal.get(run)
            answer = (
                answer_for_past(inbound, past) if past else answer_for_unknown(inbound, self.name)
            )
            if answer:
                reply = self.keyring.seal_control(peer, run, inbound.header.epoch, answer)
                self._world.send(self.name, peer, reply)

    def _admit(self, inbound):
        assert inbound.header.run == self.params.run
        try:
            compare(self.params.terms, inbound.control.terms, inbound.peer)
        except TwinlessError as error:
            self._end(Checkpoint(state=State.FAILED, abort=to_abort(error, self.name)), error)
        else:
            self._take_up()

    # The runner

    def _take_up(self):
        checkpoint = self.checkpoint or Checkpoint()
        self.party = Party(self.params, self.keyring, checkpoint, self._world.now, self._method)
        self._soon(self._tick, seconds=TICK)

    def _restart(self, error):
        error = self.party.error or error
        self._forget()
        self._take_up()
        if error:
            self._feed(self.party.fail, error)
        self._feed(self.party.start)

    def _tick(self):
        self._soon(self._tick, seconds=TICK)
        self._feed(self.party.tick)

    def _feed(self, event, *args):
        event(*args, self._world.now)
        if self.party.effects and not self._carrying:
            self._carrying = True
            self._soon(self._carry_out)

    def _carry_out(self):
        party = self.party
        match party.effects.popleft():
            case Transmit(peer, frame):
                self._world.send(self.name, peer, frame)
            case Record(binding=False) if self._failing_journal:
                self._failing_journal = False
                return self._restart(TwinlessError("the journal is full."))
            case Record(checkpoint) if checkpoint.state in OVER:
                self._end(checkpoint, party.error)
            case Record(checkpoint):
                self.journal[self.params.run] = checkpoint
            case Call() as call:
                self._start(call)
            case Halt():
                self._halt()
            case Settle(commit):
                self._soon(self._settle, commit)
        self._carrying = bool(party.effects)
        if party.effects:
            self._soon(self._carry_out)
        elif party.state in OVER:
            self.party = None
            self._forget()
        return None

    def _end(self, checkpoint, error):
        self.journal[self.params.run], self.ended = checkpoint, self._world.now
        self.error = error if checkpoint.state is State.FAILED else None
        self.shelf.clear()

    def _settle(self, commit):
        decided = self._world.leader.state in COMMITTED
        assert commit == decided, f"{self.name} goes against the leader's journal"
        if not commit:
            self.source.roll_back()
            self.shelf.clear()
        elif not self.params.dry_run:
            self.source.commit()
        self._soon(self._feed, self.party.settled)

    # The crew

    def _start(self, call):
        if isinstance(call.work, Compute):
            return self._schedule(call)
        self._table_calls.append(call)
        return self._schedule(call) if len(self._table_calls) == 1 else None

    def _schedule(self, call):
        self._soon(self._work, self._shift, call, seconds=self.slow.get(call.work.function))

    def _halt(self):
        self._shift += 1
        if self._table_calls:  # a busy table process is killed
            self._table_calls.clear()
            self._data = None

    def _work(self, shift, call):
        if shift != self._shift:
            return
        function, args = call.work.function, call.work.args
        if not isinstance(call.work, Compute):
            if args and args[0] in (IdSet.summary, IdSet.shard):
                assert "alignment" not in self._world.leader.shelf, "finished alignment redone"
            self._data = self._data or RunData(
                self.params.run, self.source, self.source, self.shelf, None
            )
            function = partial(function, self._data)
        try:
            if self._failing_call:
                self._failing_call = False
                raise TwinlessError("the disk is full.")
            result = function(*args)
        except TwinlessError as error:
            result = error
        self._soon(self._return, shift, call, result)

    def _return(self, shift, call, result):
        if shift != self._shift:
            return
        if not isinstance(call.work, Compute):
            self._table_calls.popleft()
            if self._table_calls:
                self._schedule(self._table_calls[0])
        self._feed(self.party.returned, call.ticket, result)

    def _method(self, _terms, setting):
        def on_batch(batch):
            assert f"tags-{batch}" not in self._world.leader.shelf, "a finished batch redone"

        return Ring(setting, on_batch)
