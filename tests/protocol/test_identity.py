import pytest

from twinless.protocol.crypto.identity import PublicKey, SecretKey
from twinless.protocol.errors import InputError

KEY = SecretKey(bytes(range(32)))


def test_keys_survive_stray_space_and_a_change_of_case():
    assert PublicKey.parse(f" {str(KEY.public).upper()}\n") == KEY.public
    assert SecretKey.parse(f"{KEY.reveal().lower()}\r\n") == KEY


def test_every_slip_of_one_character_is_caught():
    text = str(KEY.public)
    for at in range(len(text)):
        for slip in {"", "a", "7", "é", text[at] * 2} - {text[at]}:
            with pytest.raises(InputError, match="mistyped"):
                PublicKey.parse(text[:at] + slip + text[at + 1 :])


def test_one_kind_of_key_is_not_taken_for_the_other():
    with pytest.raises(InputError, match="this is a secret key") as caught:
        PublicKey.parse(KEY.reveal())
    assert KEY.reveal()[-20:] not in str(caught.value)
    with pytest.raises(InputError):
        SecretKey.parse(str(KEY.public))


def test_a_secret_key_does_not_print():
    assert repr(KEY) == str(KEY) == "SecretKey()"


@pytest.mark.parametrize("u", [0, 1, 2**255 - 20])
def test_points_of_small_order_are_refused(u):
    with pytest.raises(ValueError, match="small order"):
        KEY.agree(PublicKey(u.to_bytes(32, "little")))
