"""SEAL's objects as bytes.

SEAL's own format nests compressed frames, and a crafted nest makes its parser abort the process.
So a peer sends no structure at all: only the parameters' ID, the coefficients and perhaps a seed,
at a fixed length. The frames that SEAL reads are built here.
"""

import os
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import zstandard
from tenseal import sealapi

from twinless.protocol.methods.oblivious.crt import SLOTS

#: For a Linux whose Python was built without `os.memfd_create`, as conda's is.
_SHARED_MEMORY = "/dev/shm"
#: Whether a file can live in memory alone. SEAL saves and loads only by path.
MEMORY_FILES = hasattr(os, "memfd_create") or (
    sys.platform == "linux" and os.access(_SHARED_MEMORY, os.W_OK)
)

_FRAME = struct.Struct("<HBBBBHQ")  # magic, own size, version (2), compression, 0, whole size
_CIPHERTEXT = struct.Struct("<32s?QQQdQ")  # ID, NTT form, polynomials, degree, primes, 1.0, 1
_COUNT = struct.Struct("<Q")
_COEFFICIENTS_START = _CIPHERTEXT.size + _FRAME.size + _COUNT.size
_ID_BYTES = 32
_SEED_BYTES = 64
_BLAKE2XB = b"\x01"  # the generator that expands a seed


def _memory_file() -> IO[bytes]:
    """It has no name, so only this process can open it."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("seal"), "w+b")
    return tempfile.TemporaryFile(dir=_SHARED_MEMORY)


@contextmanager
def _scratch_file() -> Iterator[tuple[IO[bytes], str]]:
    if MEMORY_FILES:
        with _memory_file() as file:
            yield file, f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile() as file:
            yield file, file.name


def save(item: Any) -> bytes:
    """`item` in SEAL's format. Without `MEMORY_FILES` it passes through the disk."""
    with _scratch_file() as (file, path):
        item.save(path)
        return file.read()


def load(item: Any, context: Any, data: bytes) -> Any:
    """Fill `item` from `data`, which must not be a peer's."""
    with _scratch_file() as (file, path):
        file.write(data)
        file.flush()
        item.load(context, path)
    return item


def _frame(*parts: bytes) -> bytes:
    blank = sealapi.Serialization.SEALHeader()
    version = blank.version_major, blank.version_minor
    size = _FRAME.size + sum(map(len, parts))
    return b"".join([_FRAME.pack(blank.magic, _FRAME.size, *version, 0, 0, size), *parts])


@dataclass(frozen=True)
class Form:
    """The wire form of one kind of ciphertext. A public key is a ciphertext too."""

    parameters_id: bytes
    #: The bytes that a coefficient takes, for each prime.
    widths: tuple[int, ...]
    #: Whether a seed stands for the second of the two polynomials.
    seeded: bool
    ntt: bool

    @classmethod
    def at(cls, level: Any, *, seeded: bool, ntt: bool = False) -> "Form":
        """The form of ciphertexts at `level`, a context's `ContextData`."""
        widths = tuple((prime.bit_count() + 7) // 8 for prime in level.parms().coeff_modulus())
        return cls(struct.pack("<4Q", *level.parms_id()), widths, seeded, ntt)

    @property
    def _rows(self) -> tuple[int, ...]:
        return self.widths if self.seeded else self.widths * 2

    @property
    def _preamble(self) -> bytes:
        return _CIPHERTEXT.pack(self.parameters_id, self.ntt, 2, SLOTS, len(self.widths), 1.0, 1)

    def write(self, item: Any) -> bytes:
        saved = zstandard.ZstdDecompressor().decompressobj().decompress(save(item)[_FRAME.size :])
        if not saved.startswith(self._preamble):
            raise AssertionError("a ciphertext is not in the form in which it must travel")
        words = np.frombuffer(saved, np.uint8, len(self._rows) * SLOTS * 8, _COEFFICIENTS_START)
        rows = words.reshape(-1, SLOTS, 8)
        parts = [
            row[:, :width].view(f"V{width}").tobytes()
            for row, width in zip(rows, self._rows, strict=True)
        ]
        return b"".join([self.parameters_id, *parts, saved[-_SEED_BYTES:] if self.seeded else b""])

    def read(self, item: Any, context: Any, data: bytes) -> Any:
        """Fill `item` from a peer's bytes, or raise ValueError."""
        size = _ID_BYTES + SLOTS * sum(self._rows) + _SEED_BYTES * self.seeded
        if len(data) != size or not data.startswith(self.parameters_id):
            raise ValueError("another prime, level or size")
        rows = np.zeros((len(self._rows), SLOTS, 8), np.uint8)
        start = _ID_BYTES
        for row, width in zip(rows, self._rows, strict=True):
            row[:, :width].view(f"V{width}")[:, 0] = np.frombuffer(data, f"V{width}", SLOTS, start)
            start += SLOTS * width
        coefficients = _frame(_COUNT.pack(len(rows) * SLOTS), rows.tobytes())
        seed = _frame(_BLAKE2XB, data[start:]) if self.seeded else b""
        try:
            return load(item, context, _frame(self._preamble, coefficients, seed))
        except RuntimeError:
            raise ValueError("a coefficient out of range") from None
