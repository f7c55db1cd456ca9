"""Virtual time, and an asyncio event loop for each life of a daemon."""

import asyncio
import heapq
from collections import deque
from itertools import count


class Timeline:
    """Runs the callbacks of all loops and the events outside them, in one fixed order."""

    def __init__(self, now=0.0):
        self.now = now
        #: Events outside the daemons that are still to come: frames, work, restarts, mishaps.
        self.pending = 0
        self.ready, self.numbers = deque(), count()
        self._events = []

    def after(self, seconds, action, *args):
        self.at(self.now + seconds, action, *args)

    def at(self, when, action, *args):
        self.pending += 1
        heapq.heappush(self._events, (when, next(self.numbers), action, args))

    def add_timer(self, loop, timer):
        heapq.heappush(self._events, (timer.when(), next(self.numbers), None, (loop, timer)))

    def advance(self):
        """Go to the next event, and let the daemons do all that they can do at that time."""
        when, _, action, args = heapq.heappop(self._events)
        self.now = max(when, self.now)
        if action:
            self.pending -= 1
            action(*args)
        else:
            self.ready.append(args)
        while self.ready:
            loop, handle = self.ready.popleft()
            loop.run_handle(handle)


class _Task(asyncio.Task):
    """Sets of tasks are cancelled in the order of their hashes, which a seed must fix too."""

    def __init__(self, coroutine, loop, **options):
        self._number = len(loop.tasks)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self):
        return self._number


class Loop(asyncio.AbstractEventLoop):
    """Once it is no longer `alive`, none of its callbacks runs: no handler and no `finally`."""

    def __init__(self, timeline, on_thread):
        """`on_thread(executor, function)` returns a future, and stands for a thread."""
        self._timeline, self._on_thread = timeline, on_thread
        self.alive = True
        self.tasks, self.errors = [], []
        self._stranded = deque()

    def run_handle(self, handle):
        if not self.alive:
            self._stranded.append(handle)
        elif not handle.cancelled():
            self._run(handle)

    def _run(self, handle):
        asyncio._set_running_loop(self)
        try:
            handle._run()
        finally:
            asyncio._set_running_loop(None)

    def close(self):
        """When all is checked: unwind the tasks, or the garbage collector would, at any time."""
        self.alive = False
        while unfinished := [task for task in self.tasks if not task.done()]:
            for task in unfinished:
                task.cancel()
            while self._stranded:
                if not (handle := self._stranded.popleft()).cancelled():
                    self._run(handle)

    # What asyncio asks of a loop

    def time(self):
        return self._timeline.now

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        if self.alive:
            self._timeline.ready.append((self, handle))
        else:
            self._stranded.append(handle)
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        self._timeline.add_timer(self, timer)
        return timer

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        self.tasks.append(_Task(coroutine, self, **options))
        return self.tasks[-1]

    def run_in_executor(self, executor, function, *args):
        return self._on_thread(executor, lambda: function(*args))

    def call_exception_handler(self, context):
        self.errors.append(context.get("exception") or AssertionError(context["message"]))

    def get_debug(self):
        return False

    def _timer_handle_cancelled(self, handle):
        """It is skipped when its time comes."""
