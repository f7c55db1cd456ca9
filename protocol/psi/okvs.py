"""An oblivious key-value store: it gives back the value of any key put in, and hides the keys.

A key picks one cell in each of three segments and any of 64 dense cells, and its value is their
XOR. A store is drawn uniformly from all that fit its entries, so with random values it is random.

The dense cells make the equations solvable for all but about 2^-60 of key sets. Without them one
would try seeds until it works, and the seed would tell the reader which keys are not all inside.
"""

import secrets
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from twinless.protocol.errors import TwinlessError

#: An entry is a key and then a value. Keys must be uniformly random: they are not hashed again.
KEY_BYTES = 32
VALUE_BYTES = 16
ENTRY_BYTES = KEY_BYTES + VALUE_BYTES

_DENSE = 64
_WORD = np.dtype("<u8")

#: One row of 64-bit words for each item.
Words: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.int64]


def store_bytes(count: int) -> int:
    return (_DENSE + 3 * _segment(count)) * VALUE_BYTES


def encode(entries: Sequence[bytes], masks: Sequence[Sequence[bytes]]) -> bytes:
    """A store that maps each entry's key to its value XOR its masks. All come in packed pieces."""
    rows = _words(b"".join(entries), ENTRY_BYTES)
    values = rows[:, 4:].copy()
    for mask in masks:
        values ^= _words(b"".join(mask), VALUE_BYTES)
    table = _words(secrets.token_bytes(store_bytes(len(rows))), VALUE_BYTES).copy()
    cells, dense = _cells(rows, len(table)), rows[:, 3]

    layers, core = _peel(cells, len(table))
    _solve(table, cells[core], dense[core], values[core])
    values ^= _dense_sum(table, dense)
    for keys, own_cells in reversed(layers):
        table[own_cells] ^= values[keys] ^ _sparse_sum(table, cells[keys])
    return table.tobytes()


def residues(store: bytes, entries: Sequence[bytes]) -> bytes:
    """What the store gives for each entry's key, XOR the entry's value: its masks, if it is in."""
    rows = _words(b"".join(entries), ENTRY_BYTES)
    table = _words(store, VALUE_BYTES)
    found = _sparse_sum(table, _cells(rows, len(table))) ^ _dense_sum(table, rows[:, 3])
    return (found ^ rows[:, 4:]).astype(_WORD, copy=False).tobytes()


def _segment(count: int) -> int:
    """Peeling stalls below 1.222 cells a key. At 1.3, what it leaves over is always small."""
    return (13 * count // 10 + 32) // 3


def _words(data: bytes, width: int) -> Words:
    return np.frombuffer(data, _WORD).reshape(-1, width // _WORD.itemsize)


def _cells(rows: Words, size: int) -> Indices:
    segment = (size - _DENSE) // 3
    return (rows[:, :3] % segment).astype(np.int64) + (_DENSE + segment * np.arange(3))


def _sparse_sum(table: Words, cells: Indices) -> Words:
    first, second, third = (table.take(column, axis=0) for column in cells.T)
    total: Words = first ^ second ^ third
    return total


def _dense_sum(table: Words, dense: Words) -> Words:
    total = np.zeros((len(dense), 2), np.uint64)
    for start in range(0, _DENSE, 8):
        subsets = np.zeros((1, 2), np.uint64)
        for cell in table[start : start + 8]:
            subsets = np.concatenate([subsets, subsets ^ cell])
        total ^= subsets.take((dense >> start).astype(np.uint8), axis=0)
    return total


def _peel(cells: Indices, size: int) -> tuple[list[tuple[Indices, Indices]], Indices]:
    """Take off, layer by layer, the keys that have a cell to themselves.

    Returns each layer's keys with those cells, and the keys that are left.
    """
    load = np.bincount(cells.ravel(), minlength=size)
    # The sum of the keys in a cell is the key, once it is the only one.
    occupant = np.zeros(size, np.int64)
    np.add.at(occupant, cells.ravel(), np.arange(len(cells)).repeat(3))
    left = np.ones(len(cells), bool)
    layers = []
    while len(lonely := np.flatnonzero(load == 1)):
        keys, first = np.unique(occupant[lonely], return_index=True)
        layers.append((keys, lonely[first]))
        left[keys] = False
        touched = cells[keys].ravel()
        np.subtract.at(load, touched, 1)
        np.subtract.at(occupant, touched, keys.repeat(3))
    return layers, np.flatnonzero(left)


def _solve(table: Words, cells: Indices, dense: Words, values: Words) -> None:
    """Correct the table for the keys that peeling left, by Gaussian elimination.

    An equation is an integer with a bit for each cell, and its right side the error to cancel.
    """
    errors = values ^ _sparse_sum(table, cells) ^ _dense_sum(table, dense)
    pivots: dict[int, tuple[int, Words]] = {}
    for (a, b, c), bits, error in zip(cells.tolist(), dense.tolist(), errors, strict=True):
        equation = bits | 1 << a | 1 << b | 1 << c
        while (top := equation.bit_length() - 1) in pivots:
            equation ^= pivots[top][0]
            error = error ^ pivots[top][1]
        if not equation:
            raise TwinlessError("the IDs hashed to clashing keys, by a remote chance. Run again.")
        pivots[top] = equation, error

    corrections: dict[int, Words] = {}
    for top, (equation, error) in sorted(pivots.items()):
        for cell, correction in corrections.items():
            if equation >> cell & 1:
                error = error ^ correction
        corrections[top] = error
        table[top] ^= error
