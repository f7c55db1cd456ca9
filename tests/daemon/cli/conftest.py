import signal
from subprocess import CompletedProcess

import pytest

from twinless.daemon.cli import main, options


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and the commands under test would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def twinless(capsys, monkeypatch):
    """Runs a command in this process, for the party `at` if one is given."""
    monkeypatch.setattr(options, "start_logs", lambda *_: None)  # it would outlast the test

    def command(*words, at=None, status=0):
        config = ["--config", str(at.write_config())] if at else []
        capsys.readouterr()
        found = main([*config, *map(str, words)])
        done = CompletedProcess(words, found, *capsys.readouterr())
        assert found == status, done
        return done

    return command
