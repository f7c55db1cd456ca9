"""Picks the method that a job's terms name."""

import os
from collections.abc import Callable
from typing import get_args

from twinless.protocol.methods.base import Method, Setting
from twinless.protocol.methods.classic.method import Classic
from twinless.protocol.methods.names import GroupName, method_term
from twinless.protocol.methods.oblivious.diffie_hellman import DiffieHellman
from twinless.protocol.methods.oblivious.lattice import Lattice
from twinless.protocol.wire.terms import Terms

MethodFactory = Callable[[Terms, Setting], Method]


def choose_method(terms: Terms, setting: Setting) -> Method:
    method = _named(terms, setting)
    # For tests, which want many batches from few rows. It must be the same at every party.
    if rows := os.environ.get("TWINLESS_TEST_BATCH_ROWS"):  # noqa: TID251
        method.batch_rows = min(int(rows), method.batch_rows)
    return method


def _named(terms: Terms, setting: Setting) -> Method:
    for group in get_args(GroupName):
        if terms.method == method_term("classic", group):
            return Classic(setting, group)
    assert terms.method == "oblivious", "these are this party's own terms"
    # With more parties, the lighter path would show the leader and one follower the repeats of
    # another. A shared bag needs a sum of the parties' fingerprints.
    if len(setting.parties.followers) == 1 and not setting.leader_spans:
        return DiffieHellman(setting)
    return Lattice(setting)
