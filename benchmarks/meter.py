"""The unit X, and the CPU and memory of process trees."""

import os
import statistics
import threading
import time
from contextlib import suppress
from itertools import cycle

import psutil
from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base

_CALLS = 50


def x25519_seconds():
    scalar, point = os.urandom(32), crypto_scalarmult_base(os.urandom(32))
    start = time.thread_time()
    for _ in range(_CALLS):
        crypto_scalarmult(scalar, point)
    return (time.thread_time() - start) / _CALLS


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [root := psutil.Process(pid), *root.children(recursive=True)]
    return []


def own_cpu(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def tree_cpu(pid):
    """Seconds, of the process and of its descendants, living or not."""
    total = 0.0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def tree_memory(pid):
    """Resident bytes, with shared pages counted in every process."""
    total = 0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


class Sampler:
    """While a case runs, samples X on each core in turn, and calls `look`.

    On a shared host a core's speed can halve from one second to the next. Work done is the sum of
    speeds over time, so the X that fits a case's CPU seconds is the samples' harmonic mean.
    """

    def __init__(self, look=lambda: None):
        self._look, self._samples, self._done = look, [], threading.Event()

    def __enter__(self):
        self._thread = threading.Thread(target=self._sample)
        self._start = time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._start
        self._done.set()
        self._thread.join()
        self.x = statistics.harmonic_mean(self._samples)

    def _sample(self):
        cores = cycle(os.sched_getaffinity(0))
        while not (self._samples and self._done.wait(0.25)):
            os.sched_setaffinity(0, [next(cores)])  # of this thread alone
            self._samples.append(x25519_seconds())
            self._look()
