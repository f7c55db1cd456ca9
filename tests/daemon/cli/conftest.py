import signal

import pytest


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and the commands under test would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
