"""A TCP relay on loopback between daemons and their broker: it counts, records, delays and cuts."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, broker_url, delay=0.0, record=False, bit_rate=math.inf):
        """`delay` and `bit_rate` apply to each direction of each connection."""
        self._bit_rate = bit_rate
        self._broker, self._delay, self._record = urlsplit(broker_url), delay, record
        #: Bytes on their way to the broker and, with `record`, each direction of each connection.
        self.uploaded, self.streams = 0, []
        self._writers = set()

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)])
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def cut(self):
        """Drop every connection, with whatever is on its way."""
        self._loop.call_soon_threadsafe(self._abort_all)

    def _abort_all(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", limit=2**22)
        login, port = self._broker.netloc.rpartition("@")[0], server.sockets[0].getsockname()[1]
        self.url = self._broker._replace(netloc=f"{login}@127.0.0.1:{port}").geturl()
        ready.set()
        await self._stop.wait()
        server.close()
        self._abort_all()

    async def _connect(self, reader, writer):
        ends = [writer]
        with suppress(OSError, asyncio.CancelledError):
            back, forth = await asyncio.open_connection("127.0.0.1", self._broker.port, limit=2**22)
            ends.append(forth)
            self._writers.update(ends)
            await asyncio.gather(self._pump(reader, forth, True), self._pump(back, writer, False))
        for end in ends:
            end.transport.abort()
        self._writers.difference_update(ends)

    async def _pump(self, reader, writer, upward):
        underway, stream = asyncio.Queue(), bytearray()
        self.streams.append(stream)

        async def read():
            sent_at = 0.0
            with suppress(OSError):
                while data := await reader.read(2**22):
                    self.uploaded += len(data) * upward
                    stream.extend(data if self._record else b"")
                    sent_at = max(sent_at, time.monotonic()) + 8 * len(data) / self._bit_rate
                    underway.put_nowait((sent_at + self._delay, data))
            underway.put_nowait(None)

        reading = asyncio.create_task(read())
        try:
            while piece := await underway.get():
                await asyncio.sleep(piece[0] - time.monotonic())
                writer.write(piece[1])
                await writer.drain()
        finally:
            reading.cancel()
            writer.close()
