import pytest

from twinless.protocol.wire.codec import MAX_ITEMS, pack, unpack


def test_a_small_message_cannot_unfold_into_many_objects():
    assert len(unpack(pack([{}] * MAX_ITEMS))) == MAX_ITEMS
    with pytest.raises(ValueError, match="too many items"):
        unpack(pack([[{}] * MAX_ITEMS] * 3))
