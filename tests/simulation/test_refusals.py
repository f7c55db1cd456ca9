"""Peers that disagree, and peers that send what the protocol does not allow."""

from dataclasses import replace

import numpy as np
import pytest

from tests.simulation import stories
from tests.simulation.world import NAMES, World, identity, tables_of, usual_tables
from twinless.daemon.runs.terms import terms_of
from twinless.daemon.settings.loading import keyring_for
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.engine import session
from twinless.protocol.engine.script import Send
from twinless.protocol.engine.session import Session
from twinless.protocol.errors import Reason
from twinless.protocol.kinds import Kind
from twinless.protocol.rows.groups import Pairs
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State
from twinless.protocol.wire.codec import pack, unpack
from twinless.protocol.wire.control import (
    Commit,
    Committed,
    Hello,
    Purpose,
    Rejoin,
    Vote,
    encrypt_control,
)
from twinless.protocol.wire.frames import WIRE_VERSION, Channel, Header, encrypt_frame

pytestmark = pytest.mark.slow


def keyring(node):
    return keyring_for(node.config, node.key)


def forge(world, sender, recipient, control, epoch=1, run=None):
    """Deliver a control message that `sender`'s daemon never sent."""
    frame = encrypt_control(
        keyring(world[sender]), recipient, run or world.last_run, epoch, control
    )
    world[recipient].take(sender, frame)


def greeting(node, purpose, terms=None, **fields):
    """`purpose` and `terms` are changes to the usual ones."""
    terms = terms_of(node.name, node.config.jobs["job"]).model_copy(update=terms)
    fields = {"ephemeral": identity("any").public.point, "heard": False} | fields
    return Hello(
        purpose=Purpose(**{"job": "job", "leader": "lead"} | purpose), terms=terms, **fields
    )


def share_bag(world, name, parties, cleaning="text"):
    bag = {"columns": ["x"], "with": [party for party in parties if party != name]}
    world.configure(name, shared_bags={"phones": bag}, clean={"x": cleaning})


def data_frames(world):
    return [frame for *_, frame in world.relay.sent if Header.parse(frame).channel is Channel.DATA]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("term", "changes"),
    [
        ("parties", {"parties": (*NAMES, "clinic")}),
        ("match", {"match": "unordered"}),
        ("method", {"method": "classic"}),
        ("align", {"align": "private"}),
        ("shared bags", {"clean": {"x": "digits"}}),
    ],
)
def test_a_differing_term_fails_every_party_and_is_named(name, term, changes):
    world = World(usual_tables(3))
    for party in NAMES:
        share_bag(world, party, NAMES)
    peers = world[name].config.peers | {"clinic": str(identity("clinic").public)}
    world.configure(name, peers=peers, **changes)
    assert not world.run()
    for node in world:
        assert node.failure.reason is Reason.TERMS and f'"{term}"' in node.failure.text
    assert not data_frames(world)


def test_followers_that_clean_their_own_shared_bag_differently_fail_the_run():
    world = World(usual_tables(3))
    share_bag(world, "bank", ("bank", "shop"))
    share_bag(world, "shop", ("bank", "shop"), "digits")
    assert not world.run()
    assert all('"shared bags"' in node.failure.text for node in world)


def test_a_bag_that_its_partner_has_not_declared_fails_the_run():
    world = World(usual_tables(2))
    share_bag(world, "bank", NAMES[:2])
    assert not world.run()
    assert all('"shared bags"' in it.failure.text and "phones" in it.failure.text for it in world)
    assert not data_frames(world)


def test_another_wire_version_is_named():
    def answer(_, frame):
        run = Header.parse(frame).run
        key = keyring(world["bank"]).control_keys("lead", run).outgoing
        header = Header(Channel.WRONG_VERSION, run, 0, version=WIRE_VERSION + 1)
        world.leader.take("bank", encrypt_frame(key, header, b""))

    world = World(usual_tables(2))
    world["bank"].take = answer
    assert not world.run()
    expected = f'"wire version" differs: {WIRE_VERSION} here, {WIRE_VERSION + 1} at bank'
    assert expected in world.leader.failure.text
    assert world.leader.ended < 1


def test_an_unknown_key_starts_nothing_and_is_named():
    world = World(usual_tables(2))
    world.leader.key = SecretKey.generate()
    assert not world.run()
    assert world["bank"].state is None
    assert "bank is up but cannot open our messages" in world.leader.failure.text


def test_only_the_leader_of_a_job_starts_its_runs():
    world = World(usual_tables(2))
    assert not world.run("bank")
    assert "only lead" in world["bank"].refusals[0] and not world.relay.sent


@pytest.mark.parametrize(
    ("purpose", "terms", "reason"),
    [
        ({}, {"method": "of a later version"}, Reason.TERMS),
        ({"job": "other"}, {}, Reason.UNKNOWN_JOB),
        ({"kind": Kind.UNDO}, {}, Reason.BAD_MESSAGE),
        ({"undoes": stories.SOME_RUN}, {}, Reason.BAD_MESSAGE),
    ],
)
def test_a_run_that_was_not_agreed_is_not_admitted(purpose, terms, reason):
    world = World(usual_tables(2))
    forge(world, "lead", "bank", greeting(world.leader, purpose, terms), run=stories.SOME_RUN)
    world.play()
    entry = world["bank"].entry(stories.SOME_RUN)
    assert (entry.report.failure.reason, entry.checkpoint.epoch) == (reason, 0)
    assert all(f'"{term}"' in entry.report.failure.text for term in terms)


@pytest.mark.parametrize(("name", "other"), [("lead", "bank"), ("bank", "lead")])
def test_too_many_declared_rows_are_refused(name, other):
    rows = len(usual_tables(2)[other])
    for limit in (rows, rows - 1):
        world = World(usual_tables(2))
        world.configure(name, limits={"peer_rows": limit})
        assert world.run() == (limit == rows)
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.LIMIT, other))


@pytest.mark.parametrize("name", NAMES)
def test_each_partys_max_removed_holds(name):
    world = World(usual_tables(3))
    world.configure(name, max_removed=0.1)
    assert not world.run()
    assert {reason for reason, _ in world.blames().values()} == {Reason.REFUSED}
    assert "max_removed" in world[name].failure.text


@pytest.fixture
def tamper(monkeypatch):
    """Has `sender` put the messages that `rewrite` returns in place of each one of a kind."""

    def install(sender, kind, rewrite):
        serve = Session._serve

        def serve_otherwise(self, wait, resume):
            if not (isinstance(wait, Send) and (self._keyring.me, wait.kind) == (sender, kind)):
                return serve(self, wait, resume)
            *extras, last = rewrite(wait)
            for extra in extras:
                serve(self, extra, lambda _: None)
            return serve(self, last, resume)

        monkeypatch.setattr(Session, "_serve", serve_otherwise)

    return install


def with_fields(**fields):
    return lambda message: [replace(message, body=pack(unpack(message.body) | fields))]


def refused_list(world, reason=Reason.REFUSED):
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (reason, "lead"))
    return world["bank"].failure.text


@pytest.mark.parametrize(
    ("slots", "reason"),
    [
        ([0, 1, 1, 0], Reason.REFUSED),  # no twin stays
        ([0, 0], Reason.REFUSED),
        ([0, 8], Reason.REFUSED),  # the twin is not common
        ([8, 0], Reason.BAD_MESSAGE),
        ([1, 0, 1, 2], Reason.BAD_MESSAGE),
        ([1], Reason.BAD_MESSAGE),
    ],
)
def test_a_follower_checks_the_form_of_the_list(tamper, slots, reason):
    tamper("lead", "PairList", with_fields(data=np.array(slots, "<u4").tobytes()))
    # All rows are equal at the follower, so that only the form can be wrong.
    refused_list(World(tables_of("abcdefgh", "xxxxxxxx")), reason)


@pytest.fixture
def pair_both_rows(tamper):
    """Of two common rows, one is removed."""
    pair = Pairs(np.array([1]), np.array([0]))
    tamper("lead", "PairList", with_fields(data=pair.pack()))


@pytest.mark.parametrize("cells", ["xy", "  "])
def test_a_follower_refuses_a_pair_that_differs_or_is_blank(pair_both_rows, cells):
    assert "differs from its twin here, or is blank" in refused_list(World(tables_of("aa", cells)))


@pytest.mark.parametrize("protected", ["id0", "id1"])
def test_a_follower_refuses_a_protected_row_or_twin(pair_both_rows, tmp_path, protected):
    (tmp_path / "protect.txt").write_text(protected)
    world = World(tables_of("aa", "xx"))
    world.configure("bank", protect=tmp_path / "protect.txt")
    assert "protected" in refused_list(world)


def test_a_follower_keeps_its_own_limit_when_the_leader_ignores_it(tamper):
    tamper("bank", "Allowance", with_fields(rows=1000))
    world = World(usual_tables(2))
    world.configure("bank", max_removed=0.1)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.REFUSED, "bank"))
    assert "max_removed" in world["bank"].failure.text


def test_no_list_is_sent_past_an_allowance(tamper):
    tamper("lead", "PairList", lambda _: pytest.fail("the list was sent"))
    world = World(usual_tables(2))
    world.configure("bank", max_removed=0.1)
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.REFUSED, "bank"))


@pytest.mark.parametrize(("approves", "bits"), [(True, b"\x00"), (False, b"\xff")])
def test_a_follower_refuses_a_change_to_what_it_holds_back(tamper, approves, bits):
    tamper("lead", "HeldBack", with_fields(data=bits))
    world = World(usual_tables(2))
    world.configure("bank", approve=approves)
    assert "other rows than this party agreed to" in refused_list(world)


@pytest.mark.parametrize(
    ("sender", "kind", "fields"),
    [
        ("bank", "Ready", {"rows": -1}),
        ("bank", "Ready", {"rows": "9"}),
        ("bank", "Ready", {"rows": 20}),
        ("bank", "Ready", {"window": 0}),
        ("bank", "Ready", {"contribution": b"short"}),
        ("lead", "Ready", {"surplus": 1}),
        ("bank", "IdList", {"digests": bytes(17)}),
        ("lead", "CommonCount", {"count": 1000}),
        ("lead", "CommonCount", {"count": -1}),
        ("lead", "IdList", {"digests": bytes(8 * 16)}),
        ("lead", "DoneBatches", {"finished": b""}),
        ("lead", "DoneBatches", {"finished": bytes(4)}),
        ("bank", "Allowance", {"rows": -1}),
        ("lead", "PairList", {"data": None}),
        ("lead", "PairList", {"last": False}),
        ("bank", "HeldBack", {"data": b""}),
        ("lead", "HeldBack", {"data": bytes(2)}),
    ],
)
def test_a_wrong_count_or_field_fails_the_run_and_names_the_sender(tamper, sender, kind, fields):
    tamper(sender, kind, with_fields(**fields))
    world = World(usual_tables(2))
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.BAD_MESSAGE, sender))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda message: [replace(message, kind="x" * 65)],
        lambda message: [replace(message, body="text")],
        lambda message: [replace(message, kind="Twice")] * 2,
    ],
)
def test_a_message_that_is_none_fails_the_run(tamper, rewrite):
    tamper("bank", "Ready", rewrite)
    world = World(usual_tables(2))
    assert not world.run()
    assert world.blames()["lead"] == (Reason.BAD_MESSAGE, "bank")


def test_tags_that_join_rows_which_differ_at_the_leader_are_refused(monkeypatch):
    keep = RunData.keep_tags
    monkeypatch.setattr(
        RunData, "keep_tags", lambda self, batch, tags: keep(self, batch, bytes(len(tags)))
    )
    world = World(usual_tables(2))
    assert not world.run()
    assert world.leader.failure.reason is Reason.BAD_MESSAGE


@pytest.mark.parametrize(
    ("purpose", "fields"),
    [
        ({}, {"ephemeral": bytes(32)}),
        ({"job": "other"}, {}),
        ({"kind": Kind.DRY_RUN}, {}),
        ({"leader": "bank"}, {}),
        ({"names_ids": True}, {}),
    ],
)
def test_a_wrong_greeting_fails_the_run(purpose, fields):
    world = World(usual_tables(2))
    hello = greeting(world["bank"], purpose, **fields)
    world.leader.at(State.GREETING, lambda _: forge(world, "bank", "lead", hello))
    assert not world.run()
    assert world.blames()["lead"] == (Reason.BAD_MESSAGE, "bank")


@pytest.mark.parametrize(
    ("sender", "recipient", "epoch", "control"),
    [
        ("shop", "bank", 1, Commit()),
        ("shop", "bank", 1, Rejoin()),
        ("lead", "bank", 2, Commit()),
        ("bank", "lead", 1, Commit()),
        ("bank", "lead", 1, Vote()),
        ("shop", "lead", 0, Vote()),
        ("shop", "lead", 2, Vote()),
        ("shop", "lead", 1, Committed()),
    ],
)
def test_a_control_message_from_the_wrong_party_or_epoch_decides_nothing(
    sender, recipient, epoch, control
):
    world = World(usual_tables(3))
    world["shop"].slow[RunData.prepare_removal] = 5
    world.after(2, forge, world, sender, recipient, control, epoch)
    assert world.run()
    assert all(node.ended > 5 and node.epoch == 1 for node in world)


def test_a_flood_of_messages_is_bounded_and_ends_the_run(monkeypatch, tamper):
    monkeypatch.setattr(session, "MAX_UNREAD_BYTES", 10**5)
    tamper("bank", "Ready", lambda one: [replace(one, kind="Junk", index=n) for n in range(100)])
    world = World(usual_tables(2), patience=3)
    held = []
    world.after(5, lambda: held.append(len(world.leader.runners[0]._party._session._unread)))
    assert not world.run()
    assert 0 < held[0] <= 25
    assert world.leader.failure.reason is Reason.STALLED


def test_a_flood_of_garbage_and_replays_does_not_disturb_the_run():
    def flood(node):
        run, peer = world.last_run, next(name for name in NAMES if name != node.name)
        for _ in range(20):
            world.relay.replay_to(node)
        for number in range(500):
            header = Header(Channel(number % len(Channel)), run, 1, number // len(Channel))
            node.take(peer, header.pack() + world.random.randbytes(number))

    world = World(usual_tables(3))
    for node in world:
        world.after(0, node.at, State.TAGGING, lambda node: world.after(0, flood, node))
    assert world.run()
    assert world.leader.epoch == 1
