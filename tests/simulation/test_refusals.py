"""Peers that disagree, and peers that seal what the protocol does not allow."""

from dataclasses import replace

import pytest

from tests.simulation.world import NAMES, RUN, World, identity, keyring, usual_tables
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine import session
from twinless.protocol.engine.script import Send
from twinless.protocol.engine.session import Session
from twinless.protocol.errors import Reason
from twinless.protocol.run.data import RunData
from twinless.protocol.run.states import State
from twinless.protocol.wire.codec import pack, unpack
from twinless.protocol.wire.control import Commit, Committed, Hello, Rejoin, Vote
from twinless.protocol.wire.frames import Channel, Header, encrypt_frame
from twinless.protocol.wire.terms import Bag, bag_label


def set_terms(world, name, **changes):
    world.configure(name, terms=world[name].params.terms.model_copy(update=changes))


def bags(cleaning):
    return (Bag(label=bag_label("phones"), cleaning=cleaning),)


def letters(world):
    return [frame for *_, frame in world.sent if Header.parse(frame).channel is Channel.DATA]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("term", "changes"),
    [
        ("parties", {"parties": ("bank", "clinic", "lead", "shop")}),
        ("match", {"match": "unordered"}),
        ("method", {"method": "classic ffdhe2048"}),
        ("align", {"align": "private"}),
        ("cleaning", {"bags": bags("digits")}),
    ],
)
def test_a_differing_term_fails_every_party_and_is_named(name, term, changes):
    world = World(usual_tables(3))
    for party in NAMES:
        set_terms(world, party, bags=bags("text"))
    set_terms(world, name, **changes)
    assert not world.run()
    for node in world:
        assert node.error.reason is Reason.TERMS and f'"{term}"' in str(node.error)
    assert not letters(world)


def test_followers_that_clean_their_own_shared_bag_differently_fail_the_run():
    world = World(usual_tables(3))
    set_terms(world, "bank", bags=bags("text"))
    set_terms(world, "shop", bags=bags("digits"))
    assert not world.run()
    assert all('"cleaning"' in str(node.error) for node in world)


def test_a_bag_without_a_partner_fails_the_run_and_its_name_stays_home():
    world = World(usual_tables(2))
    set_terms(world, "bank", bags=bags("text"))
    world.configure("bank", lone_bags=("phones",))
    assert not world.run()
    assert "phones" in str(world["bank"].error)
    assert '"bags"' in str(world.leader.error) and "phones" not in str(world.leader.error)


def test_another_wire_version_is_named():
    world = World(usual_tables(2))
    key = keyring("bank").control_keys("lead", RUN).outgoing
    notice = encrypt_frame(key, Header(Channel.WRONG_VERSION, RUN, 0, version=2), b"")
    world["bank"].take = lambda *_: world.leader.take("bank", notice)
    assert not world.run()
    assert '"wire version" differs: 1 here, 2 at bank' in str(world.leader.error)
    assert world.leader.ended < 1


def test_an_unknown_key_starts_nothing_and_is_named():
    world = World(usual_tables(2))
    world.leader.keyring = Keyring("lead", SecretKey.generate(), {"bank": identity("bank").public})
    assert not world.run()
    assert world["bank"].state is None
    assert "bank is up but cannot open our messages" in str(world.leader.error)


@pytest.mark.parametrize(("name", "other"), [("lead", "bank"), ("bank", "lead")])
def test_too_many_declared_rows_are_refused(name, other):
    rows = len(usual_tables(2)[other])
    for limit in (rows, rows - 1):
        world = World(usual_tables(2))
        world.configure(name, max_peer_rows=limit)
        assert world.run() == (limit == rows)
    assert world.blames() == dict.fromkeys(NAMES[:2], (Reason.LIMIT, other))


@pytest.mark.parametrize("name", NAMES)
def test_each_partys_max_removed_holds(name):
    world = World(usual_tables(3))
    world.configure(name, max_removed=0.1)
    assert not world.run()
    assert {reason for reason, _ in world.blames().values()} == {Reason.REFUSED}
    assert "max_removed" in str(world[name].error)


@pytest.fixture
def tamper(monkeypatch):
    """Has `sender` put the letters that `rewrite` returns in place of each one of a kind."""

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
    return lambda letter: [replace(letter, body=pack(unpack(letter.body) | fields))]


@pytest.mark.parametrize(
    ("bits", "reason"),
    [
        (b"\xff", Reason.REFUSED),  # every row, so that no twin stays
        (b"", Reason.BAD_MESSAGE),
        (b"\x00\x00", Reason.BAD_MESSAGE),
    ],
)
def test_a_follower_checks_the_list(tamper, bits, reason):
    tamper("lead", "Removals", with_fields(bits=bits))
    world = World(usual_tables(2))
    assert not world.run()
    assert world.blames() == dict.fromkeys(NAMES[:2], (reason, "lead"))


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
        ("lead", "Removals", {"bits": None}),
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
        lambda letter: [replace(letter, kind="x" * 65)],
        lambda letter: [replace(letter, body="text")],
        lambda letter: [replace(letter, kind="Twice")] * 2,
    ],
)
def test_a_letter_that_is_none_fails_the_run(tamper, rewrite):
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
    assert world.leader.error.reason is Reason.BAD_MESSAGE


@pytest.mark.parametrize(
    "changes", [{"ephemeral": bytes(32)}, {"job": "other"}, {"dry_run": True}, {"leader": "bank"}]
)
def test_a_wrong_greeting_fails_the_run(changes):
    world = World(usual_tables(2))
    fields = {"job": "job", "leader": "lead", "dry_run": False, "heard": False}
    fields |= {"terms": world.leader.params.terms, "ephemeral": identity("any").public.point}
    frame = keyring("bank").seal_control("lead", RUN, 1, Hello(**fields | changes))
    world.leader.at(State.GREETING, lambda node: world.after(0, node.take, "bank", frame))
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
def test_a_signal_from_the_wrong_party_or_epoch_decides_nothing(sender, recipient, epoch, control):
    world = World(usual_tables(3))
    world["shop"].slow[RunData.prepare] = 5
    frame = keyring(sender).seal_control(recipient, RUN, epoch, control)
    world.after(2, world[recipient].take, sender, frame)
    assert world.run()
    assert all(node.ended > 5 and node.checkpoint.epoch == 1 for node in world)


def test_a_flood_of_letters_is_bounded_and_ends_the_run(monkeypatch, tamper):
    monkeypatch.setattr(session, "MAX_UNREAD_BYTES", 10**5)
    tamper("bank", "Ready", lambda one: [replace(one, kind="Junk", index=n) for n in range(100)])
    world = World(usual_tables(2), patience=3)
    held = []
    world.after(5, lambda: held.append(len(world.leader.party._session._unread)))
    assert not world.run()
    assert 0 < held[0] <= 25
    assert world.leader.error.reason is Reason.STALLED


def test_a_flood_of_garbage_and_replays_does_not_disturb_the_run():
    def flood(node):
        for _ in range(20):
            world.replay_to(node)
        for number in range(500):
            header = Header(Channel(number % len(Channel)), RUN, 1, number // len(Channel))
            node.take(node.params.parties.peers[0], header.pack() + world.random.randbytes(number))

    world = World(usual_tables(3))
    for node in world:
        world.after(0, node.at, State.TAGGING, lambda node: world.after(0, flood, node))
    assert world.run()
    assert world.leader.checkpoint.epoch == 1
