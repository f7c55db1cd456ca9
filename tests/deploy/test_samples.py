"""The files in config/. test_compose.py boots a broker from rabbitmq.conf."""

import configparser
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.rabbit import CHECKOUT
from twinless.daemon.cli import main
from twinless.daemon.runs.terms import terms_of
from twinless.daemon.settings.loading import load_config
from twinless.protocol.crypto.identity import SecretKey

CONFIG = CHECKOUT / "config"
UNIT = CONFIG / "twinless.service"


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Every sample, with what its reader would fill in."""
    for path in CONFIG.glob("*.toml"):
        text = re.sub("<the public key .*>", str(SecretKey.generate().public), path.read_text())
        for variable in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(variable, "a password")
        (tmp_path / path.name).write_text(text)
    return {path.stem: load_config(path) for path in tmp_path.glob("*.toml")}


@pytest.fixture
def service():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    return unit["Service"]


def test_the_sample_parties_agree_on_their_job(samples):
    assert samples.keys() == {"bank", "shop"}
    bank, shop = (samples[name].jobs["customers"] for name in ("bank", "shop"))
    assert terms_of("bank", bank) == terms_of("shop", shop)
    assert terms_of("bank", bank).shared_bags


def test_the_samples_write_only_where_the_unit_lets_them(samples, service):
    home = Path("/var/lib", service["StateDirectory"])
    for config in samples.values():
        for folder in (config.state, *(job.output for job in config.jobs.values())):
            assert folder.is_relative_to(home)


def test_the_unit_does_not_restart_on_bad_settings(service, tmp_path, capsys):
    *words, config = shlex.split(service["ExecStart"])[1:]
    assert main([*words, f"{tmp_path}{config}"]) == int(service["RestartPreventExitStatus"])
    assert "there is no configuration" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/twinless/bin/twinless", shutil.which("true")))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr  # a misspelt setting is only a warning
