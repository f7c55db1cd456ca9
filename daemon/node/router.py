"""Takes every frame from a peer to where it belongs: a run, a probe, a new run or the journal."""

import asyncio
from collections import Counter
from contextlib import suppress

from twinless.daemon.node.admission import Admission
from twinless.daemon.node.probes import Prober
from twinless.daemon.runs.registry import Registry
from twinless.daemon.runs.services import Services
from twinless.protocol.errors import TwinlessError
from twinless.protocol.run.inbound import (
    MAX_CONTROL_BYTES,
    InboundFrame,
    answer_for_past,
    answer_for_unknown,
    inspect_frame,
)
from twinless.protocol.wire.control import Control, Hello, Mismatch, encrypt_control
from twinless.protocol.wire.frames import Channel

#: One peer's frames that may wait for a look at the journal. Whatever matters comes again.
_MAX_UNROUTED = 200


class FrameRouter:
    def __init__(self, services: Services, runs: Registry, prober: Prober) -> None:
        self._services, self._config = services, services.config
        self._runs, self._prober = runs, prober
        self._unrouted: asyncio.Queue[InboundFrame] = asyncio.Queue()
        self._queued: Counter[str] = Counter()
        self._admission = Admission(services, runs)
        self._warned: set[tuple[str, str]] = set()

    def take(self, peer: str, frame: bytes) -> None:
        inbound, notice = inspect_frame(self._services.keyring, peer, frame)
        if notice:
            self._services.send(peer, notice)
        if inbound is None:
            self._services.monitor.dropped(peer)
            self._warn_once(peer, "dropped an unreadable message; `twinless check` tests the keys")
            return
        self._services.monitor.frame(peer, "received", len(frame))
        if isinstance(inbound.control, Mismatch) and inbound.control.what == "version":
            self._warn_once(peer, "the peer speaks another wire version")
        if self._prober.take(inbound) or self._to_live_run(inbound):
            return
        answerable = inbound.header.channel is not Channel.DATA and len(frame) <= MAX_CONTROL_BYTES
        if answerable and self._queued[peer] < _MAX_UNROUTED:
            self._queued[peer] += 1
            self._unrouted.put_nowait(inbound)

    async def serve(self) -> None:
        """Deal with the frames of runs that are not live, one by one."""
        while True:
            inbound = await self._unrouted.get()
            self._queued[inbound.peer] -= 1
            if not self._to_live_run(inbound):
                with suppress(TwinlessError):  # the journal cannot be read; the peer asks again
                    await self._take_unrouted(inbound)

    def _to_live_run(self, inbound: InboundFrame) -> bool:
        runner = self._runs.active.get(inbound.header.run)
        if runner:
            runner.deliver(inbound)
        return runner is not None

    async def _take_unrouted(self, inbound: InboundFrame) -> None:
        peer, header = inbound.peer, inbound.header
        entry = await self._services.journal.by_run(header.run)
        if entry is None and inbound.invites and isinstance(inbound.control, Hello):
            entry = await self._admission.admit(inbound, inbound.control)
        answer: Control | None = None
        if entry is None:
            answer = answer_for_unknown(inbound, self._config.name)
        elif peer in entry.parties:
            answer = answer_for_past(inbound, entry.checkpoint)
        if answer:
            frame = encrypt_control(self._services.keyring, peer, header.run, header.epoch, answer)
            self._services.send(peer, frame)

    def _warn_once(self, peer: str, what: str) -> None:
        if (peer, what) not in self._warned:
            self._warned.add((peer, what))
            self._services.log.warning(what, peer=peer)
