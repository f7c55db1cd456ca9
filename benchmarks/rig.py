"""Runs one job the way users do, through `local` or through daemons, and meters it."""

import json
import os
import shutil
import subprocess
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.meter import Sampler, own_cpu, tree_cpu, tree_memory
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
    bytes: int
    #: Through daemons only, each for the worst party.
    memory: int = 0
    loop_cpu: float = 0
    party_cpu: float = 0
    lag_p99: float = 0
    lag_max: float = 0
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


def run_command(command, **options):
    """Its standard output, and the CPU that it and its children used."""
    before = sum(os.times()[2:4])
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout, sum(os.times()[2:4]) - before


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
    def __init__(self, folder, rabbit, seed):
        self.folder, self._rabbit, self._seed = folder, rabbit, seed
        self._made = 0
        self.tables = cache(lambda shape: generate(shape, self.new_folder(), self._seed))
        self.local, self.daemons = cache(self._local), cache(self.measure_job)

    def new_folder(self):
        self._made += 1
        return self.folder / str(self._made)

    def _local(self, shape, match="ordered", method="oblivious"):
        tables, out = self.tables(shape), self.new_folder()
        options = ["--id", "id", "--match", match, "--method", method, "--out", out, "--json"]
        with Sampler() as sampler:
            output, cpu = run_command([*TWINLESS, "local", *tables.paths.values(), *options])
        shutil.rmtree(out)
        summary = json.loads(output)
        assert summary["removed"] == tables.removed
        traffic = sum(s["bytes_sent"] + s["bytes_received"] for s in summary["stages"].values())
        return Result(shape.rows, sampler.x, sampler.seconds, cpu, traffic)

    @contextmanager
    def network(self, shape, round_trip=0, job=(), sources=None, **settings):
        """Daemons that have already served a small run, with three jobs set."""
        tables, folder = self.tables(shape), self.new_folder()
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder)
            urls = dict.fromkeys(tables.paths, self._rabbit.url(self._rabbit.new_vhost()))
            if round_trip:  # the broker stands with the leader
                urls["shop"] = stack.enter_context(Relay(urls["shop"], round_trip / 2)).url
            network = stack.enter_context(Network(folder, urls, list(urls), **settings))
            network.add_job("job", sources or tables.paths, **dict(job))
            network.add_job("open", tables.paths, align="open")
            network.add_job("small", self.tables(Shape(1000, shape.parties)).paths)
            for daemon, port in zip(network, free_ports(shape.parties), strict=True):
                daemon.settings["monitor"] = port
            network.start()
            network["bank"].run("small")
            yield network

    def measure_job(self, shape, round_trip=0, cluster=None, sources=None, **job):
        settings = {"cluster": cluster} if cluster else {}
        with self.network(shape, round_trip, job, sources, **settings) as network:
            result, summary = self.measure(network, shape.rows, "job")
        assert summary["removed"] == self.tables(shape).removed
        return result

    def measure(self, network, rows, *words):
        """Meter `twinless run` at the bank. Returns the result and the run's summary."""
        leader, pids = network["bank"], [daemon.process.pid for daemon in network]
        sent, trees, loops = bytes_sent(network), [*map(tree_cpu, pids)], [*map(own_cpu, pids)]
        memory, stage_cpu, seen = [0], defaultdict(float), [sum(trees)]

        def look():
            memory.extend(map(tree_memory, pids))
            seen.append(sum(map(tree_cpu, pids)))
            stage_cpu[leader.latest().stage] += seen[-1] - seen[-2]

        with Sampler(look) as sampler:
            output, client = run_command([*TWINLESS, "run", *words, "--json"], cwd=leader.folder)
        trees = [tree_cpu(pid) - before for pid, before in zip(pids, trees, strict=True)]
        loops = [own_cpu(pid) - before for pid, before in zip(pids, loops, strict=True)]
        lags = [lag(daemon) for daemon in network]
        return Result(
            rows=rows,
            x=sampler.x,
            seconds=sampler.seconds,
            cpu=sum(trees) + client,
            bytes=bytes_sent(network) - sent,
            memory=max(memory),
            loop_cpu=max(loops),
            party_cpu=max(trees),
            lag_p99=max(p99 for p99, _ in lags),
            lag_max=max(worst for _, worst in lags),
            stage_cpu=stage_cpu,
        ), json.loads(output)
