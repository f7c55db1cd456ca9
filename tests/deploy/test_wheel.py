"""The wheel works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

from tests.support.rabbit import CHECKOUT


def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # The wheel is built from what is both in the sdist and let through by .dockerignore, which
    # shows that neither lacks anything.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "."]
    run(*build, "--sdist", CHECKOUT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    run("tar", "xf", sdist)
    unpacked = tmp_path / sdist.name.removesuffix(".tar.gz")
    for rule in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if rule.startswith("!"):
            (source / rule[1:]).parent.mkdir(parents=True, exist_ok=True)
            (unpacked / rule[1:]).rename(source / rule[1:])
    run(*build, "--wheel", source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)

    # Both are regular packages, so all their modules come from where they do.
    where = "from twinless import daemon, protocol; print(*daemon.__path__, *protocol.__path__)"
    assert run(sys.executable, "-c", where) == f"{site}/twinless/daemon {site}/twinless/protocol\n"
    demo = json.loads(run(site / "bin/twinless", "demo", "--json"))
    assert demo["removed"]["bank"] == demo["removed"]["shop"] == list(demo["twins"]) != []
    assert run(site / "bin/twinless", "init", "bank").startswith("twinless1")  # needs package data
