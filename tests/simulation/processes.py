"""Threads and processes. Their work runs inline, takes virtual time, and can end at any step."""

import asyncio
import pickle
from collections import defaultdict

from tests.simulation.loop import Loop
from twinless.daemon.workers.worker import WorkerDied
from twinless.protocol.errors import TwinlessError


class Killed(BaseException):
    """Ends the work of a dead process. Whatever tries to write on the way out gets it again."""


class Process:
    #: The one whose work is running.
    current = None

    def __init__(self, node, loop):
        self.node, self.loop = node, loop

    @property
    def alive(self):
        return self.loop.alive

    def step(self):
        """Comes before every write."""
        if self.alive:
            Process.current = None  # a mishap is not this process's work
            self.node.step()
            Process.current = self
        self.require_life()

    def require_life(self):
        if not self.alive:
            raise Killed

    def start(self, work, begins, ends):
        """A future for `work`, which runs at the time `begins` and is answered at `ends`."""
        future, timeline = self.loop.create_future(), self.node.world.timeline

        def run():
            if not self.alive:
                return
            Process.current = self
            try:
                timeline.at(ends, answer, future.set_result, work())
            except TwinlessError as error:
                timeline.at(ends, answer, future.set_exception, error)
            except Killed:
                pass
            finally:
                Process.current = None

        def answer(settle, outcome):
            if self.alive and not future.done():
                settle(outcome)

        timeline.at(begins, run)
        return future

    def call_function(self, function, work):
        """Start `work`, which the test knows by the name `function`."""
        node, world = self.node, self.node.world

        def unless_failing():
            if node.failing_call:
                node.failing_call = False
                raise TwinlessError("the disk is full.")
            return work()

        begins = world.now + node.slow.get(function, 0) + world.pause()
        return self.start(unless_failing, begins, begins + world.pause())


class DaemonProcess(Process):
    """One life of a daemon. It is also its `Executor` and its `TableProcesses`."""

    capacity = 0  # the smallest window: two batches

    def __init__(self, node):
        super().__init__(node, Loop(node.world.timeline, self._on_thread))
        self.tables = []
        self._busy_until = defaultdict(float)

    def _on_thread(self, executor, work):
        """An executor has one thread, and so keeps the order. The default one has many."""
        world = self.node.world
        begins = max(world.now, self._busy_until[executor] if executor else 0) + world.pause()
        self._busy_until[executor] = ends = begins + world.pause()
        return self.start(work, begins, ends)

    async def compute(self, run, work):
        return await self.call_function(work.function, lambda: work.function(*work.args))

    async def forget(self, run):
        """The work ran on the daemon's own objects, so there are no copies to drop."""

    async def take(self):
        self.tables.append(TableProcess(self.node, self.loop))
        return self.tables[-1]

    async def give_back(self, worker, run, *, reusable):
        await worker.close()


class TableProcess(Process):
    """A `Worker`. It dies with its daemon."""

    def __init__(self, node, loop):
        super().__init__(node, loop)
        self._killed = False
        self._setup = self._answer = None
        self._one_at_a_time = asyncio.Lock()

    @property
    def alive(self):
        return self.loop.alive and not self._killed

    async def call(self, run, method, function, *args, **_):
        async with self._one_at_a_time:
            if self._killed:
                raise WorkerDied
            self._setup = self._setup or pickle.loads(pickle.dumps(method.__self__))

            def work():
                self.node.world.before_call(self.node, self._setup.report, function, args)
                return method.__func__(self._setup, function, *args)

            self._answer = self.call_function(function, work)
            try:
                return await self._answer
            except asyncio.CancelledError:
                self.kill()
                raise

    def kill(self):
        self._killed = True
        if self._answer and not self._answer.done():
            self._answer.set_exception(WorkerDied())

    async def close(self):
        self.kill()
