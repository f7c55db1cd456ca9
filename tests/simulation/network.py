"""An unreliable relay between the parties, and a daemon's two transports."""

import asyncio
from dataclasses import dataclass

from twinless.daemon.control.messages import RemovalCommand
from twinless.protocol.errors import TwinlessError
from twinless.protocol.wire.frames import Channel, Header


@dataclass(frozen=True)
class Weather:
    """The chances of what happens to a frame, and the longest delay in seconds."""

    drop: float = 0
    repeat: float = 0
    replay: float = 0
    reflect: float = 0
    corrupt: float = 0
    delay: float = 0.002


class Relay:
    def __init__(self, world, sent=()):
        self._world, self.weather = world, Weather()
        #: Says of (sender, recipient, header) whether the frame is lost.
        self.blocks = lambda *_: False
        #: Every (sender, recipient, frame) that was sent, whether it arrived or not.
        self.sent = list(sent)
        self._first = {}

    def send(self, sender, recipient, frame):
        header = Header.parse(frame)
        if header.channel in (Channel.DATA, Channel.HEARTBEAT):
            first = self._first.setdefault((sender, recipient, header), frame)
            self._world.require(frame == first, "a resend differs from the first")
        self.sent.append((sender, recipient, frame))
        if recipient in self._world.nodes and not self.blocks(sender, recipient, header):
            self.carry(sender, recipient, frame)

    def carry(self, sender, recipient, frame):
        world, weather = self._world, self.weather
        chance = world.random.random
        frames = [(sender, recipient, frame)] * (chance() >= weather.drop)
        if chance() < weather.repeat:
            frames.append((sender, recipient, frame))
        if chance() < weather.replay:
            frames.append(world.random.choice(self.sent))
        if chance() < weather.reflect:
            frames.append((recipient, sender, frame))
        if chance() < weather.corrupt:
            damaged = bytearray(frame)
            damaged[int(chance() * len(frame))] ^= 1 << world.random.randrange(8)
            frames.append((sender, recipient, bytes(damaged)))
        for source, target, data in frames:
            world.after(chance() ** 4 * weather.delay, world[target].take, source, data)

    def replay_to(self, node):
        """Deliver, ahead of anything else, all that was ever sent to `node`."""
        for sender, recipient, frame in self.sent:
            if recipient == node.name:
                self._world.after(0, node.take, sender, frame)


class _Transport:
    trouble = None

    def __init__(self, daemon):
        self._daemon, self._node = daemon, daemon.node

    def _survives_step(self):
        if self._daemon.alive:
            self._node.step()
        return self._daemon.alive


class Peers(_Transport):
    """A `PeerTransport`. Frames wait in the party's queue while its daemon is down."""

    handle = None

    def send(self, peer, frame):
        if self._survives_step():
            self._node.world.relay.send(self._node.name, peer, frame)

    async def serve(self, handle):
        node, self.handle = self._node, handle
        while node.frames and self._daemon.alive:
            peer, frame = node.frames.popleft()
            node.world.relay.carry(peer, node.name, frame)
        try:
            await asyncio.Future()
        finally:
            self.handle = None


class Control(_Transport):
    """A `ControlTransport`. A request stays in its queue until the daemon has dealt with it."""

    def __init__(self, daemon):
        super().__init__(daemon)
        self.filled = asyncio.Event()

    async def emit(self, command):
        if self._survives_step():
            self._node.commands.append(RemovalCommand.model_validate_json(command))
        return True

    async def marker(self, known):
        return known or "marker"

    async def serve(self, handle):
        node = self._node
        while True:
            self.filled.clear()
            while node.requests and self._daemon.alive:
                request = node.requests[0]
                again, node.delivered = request is node.delivered, request
                try:
                    await handle(request, self._respond, again)
                except TwinlessError:
                    await asyncio.sleep(1)
                else:
                    if self._survives_step():
                        node.requests.popleft()
            await self.filled.wait()

    def _respond(self, reply):
        if self._daemon.alive and reply.error:
            self._node.refusals.append(reply.error)
