"""Plays one script per party in this process, with nothing between them but a mailbox."""

import os
from functools import partial
from unittest.mock import patch

import pytest

from twinless.protocol.engine.scheduler import Scheduler
from twinless.protocol.engine.script import (
    Advance,
    Compute,
    OnTable,
    Receive,
    Send,
)
from twinless.protocol.wire.frames import MAX_MESSAGE_BYTES


@pytest.fixture(params=["kernel", "libsodium"])
def either_library(request, monkeypatch):
    """Runs a test both ways. On a processor without AVX-512 IFMA, both are libsodium."""
    monkeypatch.setenv("TWINLESS_KERNEL", "off" if request.param == "libsodium" else "")


def play(scripts, run_data=None, tamper=None, without_kernel=()):
    """Run `scripts`, a dict by party, to their ends. Returns (results by party, transcript).

    The transcript lists (sender, Send) as delivered. `tamper(sender, send)` may return a Send to
    deliver instead; None leaves the message alone. An error in any script passes through.
    The parties in `without_kernel` compute with libsodium.
    """
    results, transcript = {}, []
    sent, mail, waiting = set(), {}, {}

    def deliver(sender, send):
        send = (tamper and tamper(sender, send)) or send
        address = (sender, send.peer, send.kind, send.index)
        assert address not in sent, f"sent twice: {address}"
        sent.add(address)
        transcript.append((sender, send))
        if address in waiting:
            waiting.pop(address)(send.body)
        else:
            mail[address] = send.body

    def serve(party, wait, resume):
        match wait:
            case Send(peer, kind, _, body):
                assert peer != party and peer in scripts, f"{party} sends {kind} to {peer}"
                assert len(body) <= MAX_MESSAGE_BYTES, f"a {kind} of {len(body)} bytes"
                deliver(party, wait)
                resume(None)
            case Receive(peer, kind, index):
                address = (peer, party, kind, index)
                assert address not in waiting, f"awaited twice: {address}"
                if address in mail:
                    resume(mail.pop(address))
                else:
                    waiting[address] = resume
            case Compute(function, args) if party in without_kernel:
                with patch.dict(os.environ, TWINLESS_KERNEL="off"):
                    result = function(*args)
                resume(result)
            case Compute(function, args):
                resume(function(*args))
            case OnTable(function, args):
                resume(function(run_data[party], *args))
            case Advance():
                resume(None)
            case _:
                raise AssertionError(f"{party} yielded a {type(wait).__name__}")

    schedulers = {party: Scheduler(partial(serve, party)) for party in scripts}
    for party, script in scripts.items():
        schedulers[party].start(script, partial(results.__setitem__, party))
    # Only a message wakes another party, so a round without one is the last.
    delivered = None
    while delivered != len(transcript):
        delivered = len(transcript)
        for scheduler in schedulers.values():
            scheduler.run()
    assert not waiting, f"left waiting for (sender, recipient, kind, index): {sorted(waiting)}"
    assert results.keys() == scripts.keys()
    return results, transcript
