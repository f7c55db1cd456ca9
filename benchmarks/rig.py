"""Runs one job the way users do, through `local` or through daemons, and meters it."""

import json
import os
import shutil
import statistics
import subprocess
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.meter import Sampler, own_cpu, tree_cpu, tree_memory, x25519_seconds
from benchmarks.tables import Shape, generate
from tests.support.network import TWINLESS, Network
from tests.support.rabbit import free_ports
from tests.support.relay import Relay


@dataclass
class Result:
    rows: int
    x: float
    seconds: float
    cpu: float
    bytes: int = 0
    output: str = ""
    #: Through daemons only, each for the worst party.
    memory: int = 0
    loop_cpu: float = 0
    party_cpu: float = 0
    lag: str = ""
    #: All parties' CPU, by the leader's stage, to the nearest sample.
    stage_cpu: dict = field(default_factory=dict)

    def in_x(self, cpu):
        return cpu / self.rows / self.x

    @property
    def cost(self):
        """X a row."""
        return self.in_x(self.cpu)

    @property
    def busy(self):
        return self.cpu / self.seconds / len(os.sched_getaffinity(0))


def timed(command, rows=1, look=lambda: None, status=0, **options):
    """Run a command, and count the CPU of it and of its children."""
    before = sum(os.times()[2:4])
    with Sampler(look) as sampler:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    cpu = sum(os.times()[2:4]) - before
    return Result(rows, sampler.x, sampler.seconds, cpu, output=done.stdout)


def metrics(daemon):
    url = f"http://127.0.0.1:{daemon.settings['monitor']}/metrics"
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    return [sample for group in text_string_to_metric_families(text) for sample in group.samples]


def bytes_sent(network):
    samples = (sample for daemon in network for sample in metrics(daemon))
    wanted = ("twinless_frame_bytes_total", "sent")
    return sum(s.value for s in samples if (s.name, s.labels.get("direction")) == wanted)


def lag(daemon):
    """A bound on the 99th percentile, and the maximum."""
    samples = metrics(daemon)
    buckets = [s for s in samples if s.name == "twinless_loop_lag_seconds_bucket"]
    bound = next(float(s.labels["le"]) for s in buckets if s.value >= 0.99 * buckets[-1].value)
    return bound, next(s.value for s in samples if s.name == "twinless_loop_lag_max_seconds")


class Rig:
    def __init__(self, folder, rabbit, seed, peers):
        self.folder, self._rabbit, self.seed, self.peers = folder, rabbit, seed, peers
        self.x = statistics.median(x25519_seconds() for _ in range(200))
        self._made = 0
        self.tables = cache(lambda shape: generate(shape, self.new_folder(), seed))
        #: Like `measure_job`, but cases share a result.
        self.daemons = cache(self.measure_job)

    def new_folder(self):
        self._made += 1
        return self.folder / str(self._made)

    def local(self, shape):
        tables, out = self.tables(shape), self.new_folder()
        options = ["--id", "id", "--match", "ordered", "--out", out, "--json"]
        result = timed([*TWINLESS, "local", *tables.paths.values(), *options], shape.rows)
        shutil.rmtree(out)
        summary = json.loads(result.output)
        assert summary["removed"] == tables.removed
        result.bytes = sum(
            s["bytes_sent"] + s["bytes_received"] for s in summary["stages"].values()
        )
        return result

    @contextmanager
    def network(self, shape, link=None, job=(), sources=None, **settings):
        """Daemons that have already served a small run, with three jobs set.

        `link` has the options of a `Relay` between the shop and the broker.
        """
        if not self._rabbit.running:
            self._rabbit.start()
        tables, folder, job = self.tables(shape), self.new_folder(), dict(job, max_removed=1)
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder)
            urls = dict.fromkeys(tables.paths, self._rabbit.url(self._rabbit.new_vhost()))
            if link:
                urls["shop"] = stack.enter_context(Relay(urls["shop"], **link)).url
            network = stack.enter_context(Network(folder, urls, list(urls), **settings))
            network.add_job("job", sources or tables.paths, **job)
            network.add_job("open", tables.paths, align="open", max_removed=1)
            small = self.tables(Shape(500, shape.parties)).paths
            network.add_job("small", small, job.get("match", "ordered"), max_removed=1)
            for daemon, port in zip(network, free_ports(shape.parties), strict=True):
                daemon.settings["monitor"] = port
            network.start()
            network["bank"].run("small")
            yield network

    def measure_job(self, shape, link=None, cluster=None, **job):
        settings = {"cluster": cluster} if cluster else {}
        with self.network(shape, link, job, **settings) as network:
            result = self.measure(network, shape.rows, "run", "job", "--json")
        assert json.loads(result.output)["removed"] == self.tables(shape).removed
        return result

    def measure(self, network, rows, *words, party="bank", status=0):
        """Meter a command at `party`, and all that the daemons do meanwhile."""
        leader, pids = network["bank"], [daemon.process.pid for daemon in network]
        sent, trees, loops = bytes_sent(network), [*map(tree_cpu, pids)], [*map(own_cpu, pids)]
        memory, stage_cpu, seen = [0], defaultdict(float), [sum(trees)]

        def look():
            memory.extend(map(tree_memory, pids))
            seen.append(sum(map(tree_cpu, pids)))
            stage_cpu[leader.latest().stage] += seen[-1] - seen[-2]

        client = timed([*TWINLESS, *words], rows, look, status, cwd=network[party].folder)
        trees = [tree_cpu(pid) - before for pid, before in zip(pids, trees, strict=True)]
        loops = [own_cpu(pid) - before for pid, before in zip(pids, loops, strict=True)]
        p99, worst = (1000 * max(it) for it in zip(*map(lag, network), strict=True))
        return replace(
            client,
            cpu=sum(trees) + client.cpu,
            bytes=bytes_sent(network) - sent,
            memory=max(memory),
            loop_cpu=max(loops),
            party_cpu=max(trees),
            lag=f"under {p99:g} ms at the 99th percentile; at most {worst:.0f} ms",
            stage_cpu=stage_cpu,
        )
