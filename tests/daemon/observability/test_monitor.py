import asyncio
import re
import socket
import time

import pytest

from tests.support.manual import DOCS
from tests.support.rabbit import free_ports
from tests.support.reports import finished
from twinless.daemon.observability.monitor import LAG_INTERVAL, Monitor
from twinless.daemon.report import Failure
from twinless.daemon.settings.addresses import split_address
from twinless.protocol.errors import InputError, Reason


async def get(port, request):
    while True:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            break
        except ConnectionRefusedError:
            await asyncio.sleep(0.01)
    writer.write(request + b" HTTP/1.1\r\nHost: x\r\n\r\n")
    head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
    writer.close()
    return int(head.split()[1]), body


async def test_it_serves_metrics_and_health():
    monitor, (port,), trouble = Monitor(), free_ports(1), [None]
    server = asyncio.create_task(monitor.serve(str(port), lambda: trouble[0]))
    monitor.frame("shop", "sent", 100)
    assert await get(port, b"GET /health") == (200, "ok\n")
    _, idler = await asyncio.open_connection("127.0.0.1", port)
    trouble[0] = "no broker"
    assert await get(port, b"GET /health?x") == (503, "no broker\n")
    assert await get(port, b"HEAD /health") == (503, "")
    assert (await get(port, b"\xff\x00"))[0] == 404
    _, metrics = await get(port, b"GET /metrics")
    assert 'twinless_frame_bytes_total{direction="sent",peer="shop"} 100.0' in metrics
    server.cancel()
    await asyncio.wait([server])
    idler.close()


async def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="listen"):
        await Monitor().serve(str(taken.getsockname()[1]), lambda: None)


def test_a_bare_port_means_loopback():
    assert split_address("9464") == split_address(":9464") == ("127.0.0.1", 9464)
    assert split_address("[::1]:9464") == ("::1", 9464)


async def test_runs_are_counted_by_outcome():
    monitor, job = Monitor(), {"job_name": "customers"}
    value = monitor.registry.get_sample_value
    failure = Failure(reason=Reason.CANCELLED, party="bank", text="")
    monitor.run_started("customers")
    assert value("twinless_runs_active", job) == 1
    monitor.run_ended(finished())
    monitor.run_ended(finished(kind="dry_run"))
    monitor.run_ended(finished().model_copy(update={"summary": None, "failure": failure}))
    assert value("twinless_runs_active", job) == 0
    assert value("twinless_runs_total", job | {"outcome": "done"}) == 2
    assert value("twinless_runs_total", job | {"outcome": "cancelled"}) == 1
    assert value("twinless_rows_removed_total", job) == finished().summary.removed


async def test_lag_is_sampled_during_runs_only():
    monitor = Monitor()
    value = monitor.registry.get_sample_value
    await asyncio.sleep(3 * LAG_INTERVAL)
    assert value("twinless_loop_lag_seconds_count") == 0
    monitor.run_started("customers")
    time.sleep(0.1 + LAG_INTERVAL)
    await asyncio.sleep(LAG_INTERVAL)
    assert value("twinless_loop_lag_max_seconds") >= 0.1
    monitor.run_ended(finished())
    samples = value("twinless_loop_lag_seconds_count")
    await asyncio.sleep(3 * LAG_INTERVAL)
    assert value("twinless_loop_lag_seconds_count") == samples


def test_the_manual_has_every_metric():
    listed = re.findall(r"`(twinless_\w+?)(?:_total)?`", (DOCS / "operations.md").read_text())
    names = [metric.name for metric in Monitor().registry.collect()]
    assert set(listed) == {name for name in names if name.startswith("twinless_")}
