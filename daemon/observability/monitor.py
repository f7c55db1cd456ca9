"""Prometheus metrics and a health endpoint. Labels hold names of jobs, peers and stages only."""

import asyncio
import collections
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Literal

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from twinless.daemon.report import Report
from twinless.daemon.settings.addresses import split_address
from twinless.protocol.errors import InputError

LAG_INTERVAL = 0.02
LAG_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
RUN_BUCKETS = (1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600)
REQUEST_PATIENCE = 10


class Monitor:
    """Its methods are called on the event loop, and never block."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"twinless_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"twinless_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"twinless_{name}", text, labels, registry=registry, buckets=buckets)

        # Prometheus keeps the label "job" for itself.
        self._active = gauge("runs_active", "Runs under way.", "job_name")
        self._runs = counter("runs", "Runs that ended: done, or why not.", "job_name", "outcome")
        self._seconds = histogram("run_seconds", "Request to end.", RUN_BUCKETS, "job_name")
        self._stages = counter("stage_seconds", "Time in each stage.", "job_name", "stage")
        self._compared = counter("rows_compared", "Common rows of finished runs.", "job_name")
        self._removed = counter("rows_removed", "Rows removed, dry runs apart.", "job_name")
        self._frames = counter("frames", "Frames between parties.", "peer", "direction")
        self._bytes = counter("frame_bytes", "Bytes between parties.", "peer", "direction")
        self._dropped = counter("frames_dropped", "Frames that could not be used.", "peer")
        self._outbox = gauge("removal_commands_waiting", "Commands not yet taken by the broker.")
        self._lag = histogram("loop_lag_seconds", "Event-loop lag during runs.", LAG_BUCKETS)
        self._worst = gauge("loop_lag_max_seconds", "The greatest event-loop lag during runs.")
        self._worst_lag = 0.0
        self._running: collections.Counter[str] = collections.Counter()
        self._timer: asyncio.TimerHandle | None = None

    def run_started(self, job: str) -> None:
        self._count(job, +1)

    def run_ended(self, report: Report) -> None:
        job = report.job
        self._count(job, -1)
        self._runs.labels(job, report.failure.reason if report.failure else report.status).inc()
        if report.ended:
            self._seconds.labels(job).observe((report.ended - report.created).total_seconds())
        if summary := report.summary:
            self._compared.labels(job).inc(summary.common)
            self._removed.labels(job).inc(0 if summary.dry_run else summary.removed)
            for stage, cost in summary.stages.items():
                self._stages.labels(job, stage).inc(max(cost.seconds, 0))

    def frame(self, peer: str, direction: Literal["sent", "received"], size: int) -> None:
        self._frames.labels(peer, direction).inc()
        self._bytes.labels(peer, direction).inc(size)

    def dropped(self, peer: str) -> None:
        self._dropped.labels(peer).inc()

    def outbox(self, waiting: int) -> None:
        self._outbox.set(waiting)

    async def serve(self, address: str, trouble: Callable[[], str | None]) -> None:
        """Answer /metrics and /health until cancelled."""

        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
                async with asyncio.timeout(REQUEST_PATIENCE):
                    writer.write(self._respond(await reader.readuntil(b"\r\n\r\n"), trouble))
                    await writer.drain()

        host, port = split_address(address)
        try:
            server = await asyncio.start_server(answer, host, port)
        except OSError as error:
            raise InputError(
                f"cannot listen on {address}: {error.strerror}. Change the setting `monitor`."
            ) from None
        with closing(server):  # without waiting for clients that never finish their request
            await asyncio.Future()

    def _respond(self, request: bytes, trouble: Callable[[], str | None]) -> bytes:
        method, _, rest = request.partition(b" ")
        path = rest.partition(b" ")[0].partition(b"?")[0]
        status, kind = HTTPStatus.OK, "text/plain; charset=utf-8"
        if method not in (b"GET", b"HEAD") or path not in (b"/metrics", b"/health"):
            status, body = HTTPStatus.NOT_FOUND, b"GET /metrics or /health\n"
        elif path == b"/metrics":
            kind, body = f"{kind}; version=0.0.4", generate_latest(self.registry)
        elif text := trouble():
            status, body = HTTPStatus.SERVICE_UNAVAILABLE, f"{text}\n".encode()
        else:
            body = b"ok\n"
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == b"HEAD" else body)

    def _count(self, job: str, change: int) -> None:
        """Lag is sampled only during runs, so that an idle daemon never wakes."""
        self._running[job] = max(self._running[job] + change, 0)  # a run can end before its start
        self._active.labels(job).set(self._running[job])
        if self._running.total() and not self._timer:
            self._set_timer()
        elif self._timer and not self._running.total():
            self._timer.cancel()
            self._note_lag(self._timer.when())
            self._timer = None

    def _set_timer(self) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + LAG_INTERVAL

        def sample() -> None:
            self._note_lag(due)
            self._set_timer()

        self._timer = loop.call_at(due, sample)

    def _note_lag(self, due: float) -> None:
        lag = max(asyncio.get_running_loop().time() - due, 0)
        self._lag.observe(lag)
        self._worst_lag = max(self._worst_lag, lag)
        self._worst.set(self._worst_lag)
