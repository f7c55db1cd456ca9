"""The executor on the party's own Dask cluster."""

import asyncio
import ipaddress
import pickle
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlsplit

from twinless.daemon.settings.config import Tls
from twinless.daemon.workers import cluster_side
from twinless.protocol.crypto.aead import unseal
from twinless.protocol.engine.script import Compute, WorkerState
from twinless.protocol.errors import InputError, TwinlessError, install_hint

_CONNECT_SECONDS = 10


def require_private(address: str) -> None:
    """Keys and fingerprints go to the cluster, so they must not cross a network in the clear."""
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    with suppress(ValueError):
        if url.scheme == "tls" or url.hostname == "localhost":
            return
        if ipaddress.ip_address(url.hostname or "").is_loopback:
            return
    raise InputError(
        "the Dask scheduler is reachable from other machines without TLS, so it gets no keys. "
        "Use a tls:// address with [cluster_tls], or start it with --host 127.0.0.1."
    )


@dataclass
class _Shared:
    """A `WorkerState`, and its delivery to each worker."""

    state: WorkerState | None
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    deliveries: dict[str, asyncio.Task[None]] = field(default_factory=dict)


class Cluster:
    """Dask schedules, and runs a lost worker's tasks again; `Pool` says why that is safe."""

    def __init__(self, address: str, tls: Tls, patience: float) -> None:
        require_private(address)
        if address.startswith("tls://") and not (tls.ca and tls.cert):
            raise InputError("a tls:// cluster needs `ca` and `cert` under [cluster_tls].")
        try:
            import distributed
        except ImportError:
            raise InputError(f"`cluster` needs Dask: {install_hint('dask')}.") from None
        self._dask: Any = distributed
        self._address, self._tls, self._patience = address, tls, patience
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._shared: dict[str, dict[int, _Shared]] = {}
        self._unforgotten: set[str] = set()
        self._last_result = 0.0

    async def __aenter__(self) -> Self:
        try:
            await self._connected()
        except InputError:
            raise
        except TwinlessError:
            pass  # it may be up by the first run, which says so if it is not
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    @property
    def capacity(self) -> int:
        known = self._client.scheduler_info() if self._client else {}
        return max(1, int(known.get("n_workers", 0)))

    async def compute(self, run: str, work: Compute) -> Any:
        key = secrets.token_bytes(32)
        try:
            sealed = await self._call(key, run, work)
        except TwinlessError:
            raise
        except Exception as error:
            raise TwinlessError(
                f"the Dask cluster lost a batch ({type(error).__name__}). Check that its workers "
                "stay up and have this version of twinless."
            ) from error
        result, failure = pickle.loads(unseal(key, sealed, b""))
        if failure is not None:
            raise failure
        return result

    async def forget(self, run: str) -> None:
        # Even with no states on record: an earlier daemon may have sent some, and been killed.
        states = self._shared.pop(run, {}).values()
        underway = [delivery for shared in states for delivery in shared.deliveries.values()]
        await asyncio.gather(*underway, return_exceptions=True)
        self._unforgotten.add(run)
        runs = set(self._unforgotten)
        with suppress(Exception):  # what fails now is tried again at the end of the next run
            async with asyncio.timeout(_CONNECT_SECONDS):
                await (await self._connected()).run(cluster_side.forget, runs)
            self._unforgotten -= runs

    async def count_workers(self) -> int:
        """Connect, count the workers, and leave. Raises unless each has this twinless."""
        ours = version("twinless")
        try:
            client = await self._connected()
            async with asyncio.timeout(_CONNECT_SECONDS):
                found = await client.run(version, "twinless", on_error="return")
        except TimeoutError:
            raise TwinlessError("a Dask worker does not answer. Restart or retire it.") from None
        finally:
            await self._disconnect()
        if not found:
            raise TwinlessError("the Dask cluster has no workers. Start some with `dask worker`.")
        if odd := sorted(worker for worker, theirs in found.items() if theirs != ours):
            raise TwinlessError(
                f"the Dask worker {odd[0]} lacks twinless {ours}. Install it there."
            )
        return len(found)

    async def _call(self, key: bytes, run: str, work: Compute) -> bytes:
        """A worker that lacks the state says so, is sent it, and the call is made again."""
        owner = getattr(work.function, "__self__", None)
        if isinstance(owner, WorkerState):
            shared = self._shared.setdefault(run, {}).setdefault(id(owner), _Shared(owner))
            request = pickle.dumps((work.function.__name__, work.args))
        else:
            shared, request = _Shared(None), pickle.dumps((work.function, work.args))
        while True:
            finished = {delivery for delivery in shared.deliveries.values() if delivery.done()}
            answer = await self._submit(key, run, shared.token, request)
            if isinstance(answer, bytes):
                return answer
            # A miss after a finished delivery means a new process at the old address.
            if answer not in shared.deliveries or shared.deliveries[answer] in finished:
                shared.deliveries[answer] = asyncio.create_task(self._deliver(run, shared, answer))
            await asyncio.shield(shared.deliveries[answer])

    async def _deliver(self, run: str, shared: _Shared, worker: str) -> None:
        state = pickle.dumps(shared.state)
        keep = partial(self._client.run, cluster_side.keep, workers=[worker])
        async with asyncio.timeout(self._patience):
            with suppress(OSError, KeyError):  # the worker has gone; the call will find another
                await keep(run, shared.token, state)

    async def _submit(self, *args: object) -> bytes | str:
        client = await self._connected()
        future = client.submit(cluster_side.call, *args, pure=False)
        waiting = asyncio.ensure_future(client.gather(future))
        since = time.monotonic()
        try:
            while not (await asyncio.wait([waiting], timeout=1))[0]:
                if time.monotonic() - max(since, self._last_result) > self._patience:
                    raise TwinlessError(
                        f"the Dask cluster has finished nothing for {self._patience:g} s. "
                        "Check that it has workers."
                    )
        finally:
            waiting.cancel()
            future.release()
        self._last_result = time.monotonic()
        answer: bytes | str = waiting.result()
        return answer

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._client and self._client.status == "running":
                return self._client
            await self._disconnect()
            try:
                client = await self._dask.Client(
                    self._address,
                    security=self._security(),
                    timeout=_CONNECT_SECONDS,
                    asynchronous=True,
                    set_as_default=False,
                )
            except OSError as error:
                raise TwinlessError(
                    f"cannot reach the Dask scheduler at {self._address}. "
                    "Start it, and check `cluster` and [cluster_tls]."
                ) from error
            try:
                # A scheduler that we reach on loopback may yet have workers on other machines.
                require_private((await client.scheduler.identity())["address"])
            except InputError:
                await client.close()
                raise
            self._client = client
            return client

    def _security(self) -> Any:
        if not self._address.startswith("tls://"):
            return None
        return self._dask.Security(
            require_encryption=True,
            tls_ca_file=str(self._tls.ca),
            tls_client_cert=str(self._tls.cert),
            tls_client_key=self._tls.key and str(self._tls.key),
        )

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(OSError, TimeoutError):
                await asyncio.wait_for(client.close(), _CONNECT_SECONDS)
