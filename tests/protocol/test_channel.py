from random import Random

import pytest

from twinless.protocol.crypto.keys import KeyPair
from twinless.protocol.wire import channel as channel_module
from twinless.protocol.wire.channel import Heartbeat, ReliableChannel
from twinless.protocol.wire.frames import Channel, Header, encrypt_frame

RUN = "20270102-120000-0123456789abcdef"
THERE, BACK = b"t" * 32, b"b" * 32


@pytest.fixture
def ends():
    return ReliableChannel(KeyPair(THERE, BACK), RUN, 1), ReliableChannel(
        KeyPair(BACK, THERE), RUN, 1
    )


def receive(channel, frame):
    return channel.receive(Header.parse(frame), frame)


def receive_heartbeat(channel, frame):
    return channel.receive_heartbeat(Header.parse(frame), frame)


def exchange_heartbeats(sender, recipient):
    """What the sender then sends again."""
    receive_heartbeat(recipient, sender.heartbeat(busy=False))
    return receive_heartbeat(sender, recipient.heartbeat(busy=False))[1]


def test_messages_arrive_once_in_any_order(ends):
    sender, recipient = ends
    frames = [sender.send(bytes([n])) for n in range(3)]
    got = [receive(recipient, frames[n]) for n in (2, 2, 0, 1, 0, 2)]
    assert got == [b"\2", None, b"\0", b"\1", None, None]


def test_a_lost_message_goes_again_as_the_same_bytes_until_it_arrives(ends):
    sender, recipient = ends
    lost = sender.send(b"lost")
    receive(recipient, sender.send(b"next"))
    assert exchange_heartbeats(*ends) == exchange_heartbeats(*ends) == [lost]
    assert recipient.has_gaps
    receive(recipient, lost)
    assert not exchange_heartbeats(*ends) and not recipient.has_gaps


def test_a_slow_link_causes_no_repeats(ends):
    sender, recipient = ends
    lost = sender.send(b"lost")
    assert not any(receive_heartbeat(sender, recipient.heartbeat(busy=False))[1] for _ in range(5))
    assert exchange_heartbeats(*ends) == [lost]
    # The copy is on its way behind no heartbeat that the recipient has seen.
    assert not any(receive_heartbeat(sender, recipient.heartbeat(busy=False))[1] for _ in range(5))


def test_room_comes_back_with_the_acknowledgement(ends, monkeypatch):
    monkeypatch.setattr(channel_module, "MAX_UNACKNOWLEDGED_BYTES", 1000)
    sender, recipient = ends
    receive(recipient, sender.send(bytes(1000)))
    assert not sender.has_room
    exchange_heartbeats(*ends)
    assert sender.has_room


def test_old_heartbeats_are_ignored(ends):
    sender, recipient = ends
    first, second = sender.heartbeat(busy=True), sender.heartbeat(busy=False)
    assert not receive_heartbeat(recipient, second)[0].busy
    assert receive_heartbeat(recipient, first) is receive_heartbeat(recipient, second) is None


def test_a_forgery_or_a_reflection_does_not_use_up_its_position(ends):
    sender, recipient = ends
    for take, make in (
        (receive, lambda end: end.send(b"x")),
        (receive_heartbeat, lambda e: e.heartbeat(busy=True)),
    ):
        genuine = make(sender)
        for false in (genuine[:-1], make(recipient)):
            with pytest.raises(ValueError):
                take(recipient, false)
        assert take(recipient, genuine)


def test_a_heartbeat_with_absurd_counts_costs_little(ends):
    sender, _ = ends
    frame = sender.send(b"message")
    sender.heartbeat(busy=False)
    heartbeat = Heartbeat(
        sent=2**63, received=0, missing=(0, -1, 9) * 1000, heartbeats_heard=2**63, busy=True
    )
    assert receive_heartbeat(
        sender, encrypt_frame(BACK, Header(Channel.HEARTBEAT, RUN, 1), heartbeat.encode())
    )[1] == [frame]
    assert len(sender.heartbeat(busy=False)) < 1000


@pytest.mark.parametrize("seed", range(5))
def test_everything_arrives_exactly_once_over_a_bad_relay(ends, seed):
    random, (sender, recipient) = Random(seed), ends
    messages = [str(n).encode() for n in range(600)]
    flying, got = [(recipient, sender.send(message)) for message in messages], []
    for _ in range(150):
        flying += [
            (recipient, sender.heartbeat(busy=False)),
            (sender, recipient.heartbeat(busy=False)),
        ]
        due, flying = random.choices(flying, k=len(flying)), random.sample(flying, len(flying) // 4)
        for end, frame in due:
            if Header.parse(frame).channel is Channel.DATA:
                got.append(receive(end, frame))
            elif heard := receive_heartbeat(end, frame):
                flying += [(recipient, again) for again in heard[1]]
    assert sorted(filter(None, got)) == sorted(messages)
