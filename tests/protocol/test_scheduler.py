import pytest

from tests.support.scripts import play
from twinless.protocol.engine.scheduler import Scheduler
from twinless.protocol.engine.script import Send, compute, on_table, receive, send, together
from twinless.protocol.errors import BadMessage
from twinless.protocol.wire.codec import Message


class Note(Message):
    text: str


class ControlTransport:
    """Holds each computation until the test answers it."""

    def __init__(self, script):
        self.waiting, self.results = {}, []
        self._scheduler = Scheduler(lambda wait, resume: self.waiting.update({wait.args: resume}))
        self._scheduler.start(script, self.results.append)
        self._scheduler.run()

    def answer(self, number):
        self.waiting.pop((number,))(-number)
        self._scheduler.run()
        return [number for (number,) in self.waiting]


def test_scripts_start_in_order_within_the_limit_and_report_in_order():
    control = ControlTransport(together((compute(abs, number) for number in range(4)), limit=2))
    assert list(control.waiting) == [(0,), (1,)]
    assert control.answer(1) == [0, 2]
    assert control.answer(2) == [0, 3]
    assert control.answer(3) == [0]
    assert control.results == []
    assert control.answer(0) == []
    assert control.results == [[0, -1, -2, -3]]


def test_groups_nest_and_may_be_empty():
    control = ControlTransport(
        together([together([]), together([compute(abs, 1), compute(abs, 2)])])
    )
    control.answer(2)
    control.answer(1)
    assert control.results == [[[], [-1, -2]]]


def test_many_instant_scripts_need_no_deep_stack():
    control = ControlTransport(together((together([]) for _ in range(5000)), limit=1))
    assert control.results == [[[]] * 5000]


def test_an_error_in_a_child_reaches_the_caller():
    def failing():
        yield from compute(abs, 1)
        raise LookupError

    control = ControlTransport(together([failing()]))
    with pytest.raises(LookupError):
        control.answer(1)


def test_messages_are_matched_by_index_not_by_order():
    def speak():
        for index in (1, 0):
            text = yield from on_table(list.__getitem__, index)
            yield from send("b", Note(text=text), index)

    listen = together(receive("a", Note, index) for index in (0, 1))
    results, _ = play({"b": listen, "a": speak()}, run_data={"a": ["first", "second"]})
    assert [note.text for note in results["b"]] == ["first", "second"]


def test_a_malformed_message_blames_its_sender():
    scripts = {"a": send("b", Note(text="")), "b": receive("a", Note)}
    with pytest.raises(BadMessage) as caught:
        play(scripts, tamper=lambda *_: Send("b", "Note", 0, b"\xc1"))
    assert caught.value.culprit == "a"


def test_the_player_notices_a_script_left_waiting():
    with pytest.raises(AssertionError, match="left waiting"):
        play({"a": receive("b", Note), "b": receive("a", Note)})
