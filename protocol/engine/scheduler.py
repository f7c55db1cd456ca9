"""Runs a script and the scripts that it starts, as far as what has arrived allows."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from twinless.protocol.engine.script import Script, Together, Wait

#: Continues one waiting script with the answer to what it yielded.
Resume = Callable[[Any], None]


@dataclass
class _Group:
    """The children of one `together`."""

    unstarted: Iterator[Script[Any]]
    limit: int | None
    finish: Resume
    running: int = 0
    results: list[Any] = field(default_factory=list)


class Scheduler:
    """Hands every wait but `Together` to `serve`, which calls `resume` now or later."""

    def __init__(self, serve: Callable[[Wait, Resume], None]) -> None:
        self._serve = serve
        self._ready: deque[tuple[Script[Any], Resume, Any]] = deque()

    def start(self, script: Script[Any], finish: Resume) -> None:
        self._ready.append((script, finish, None))

    def run(self) -> None:
        """Step scripts until all of them wait. An exception in a script passes through."""
        while self._ready:
            self._step(*self._ready.popleft())

    def _step(self, script: Script[Any], finish: Resume, value: Any) -> None:
        def resume(answer: Any) -> None:
            self._ready.append((script, finish, answer))

        try:
            wait = script.send(value)
        except StopIteration as stop:
            finish(stop.value)
            return
        if isinstance(wait, Together):
            self._fill(_Group(iter(wait.scripts), wait.limit, resume))
        else:
            self._serve(wait, resume)

    def _fill(self, group: _Group) -> None:
        while group.running != group.limit and (script := next(group.unstarted, None)):
            group.running += 1
            group.results.append(None)
            self.start(script, self._collector(group, len(group.results) - 1))
        if not group.running:
            group.finish(group.results)

    def _collector(self, group: _Group, slot: int) -> Resume:
        def collect(result: Any) -> None:
            group.results[slot] = result
            group.running -= 1
            self._fill(group)

        return collect
