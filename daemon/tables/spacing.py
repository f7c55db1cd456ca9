"""Spaces and invisible marks, which count neither in cells nor in headings. Light to import.

Python and Polars read these patterns alike.
"""

import re
import unicodedata

#: Unicode's White_Space. Python's \s has more, such as the character that joins an ID's parts.
_SPACE = r"\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
SPACES = f"[{_SPACE}]+"
#: NUL, which pads fixed-width exports; the soft hyphen, the zero-width space, the word joiner, the
#: byte-order mark, and the marks that set the direction of writing.
INVISIBLE = r"[\x00\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]+"
#: Joiners spell words in Persian and the Indic scripts, and build emoji. They spell nothing at the
#: start of a word, or after a Latin, Greek or Cyrillic letter. Group 1 is what comes before.
IDLE_JOINERS = rf"(^|[{_SPACE}\x00-\u052f\u1e00-\u1fff])[\u200c\u200d]+"


def tidy(text: str) -> str:
    """The default cleaning of one text."""
    text = re.sub(IDLE_JOINERS, r"\1", re.sub(INVISIBLE, "", text))
    return unicodedata.normalize("NFC", re.sub(SPACES, " ", text).strip(" "))
