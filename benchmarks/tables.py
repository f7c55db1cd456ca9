"""Generated tables whose answer is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

PARTIES = ("bank", "shop", "clinic", "insurer", "carrier")


@dataclass(frozen=True)
class Shape:
    rows: int
    parties: int = 2
    #: At each party.
    columns: int = 1
    #: The share of rows that repeat an earlier one, and of IDs that all parties hold.
    duplicates: float = 0.1
    common: float = 1.0
    suffix: str = "csv"


@dataclass(frozen=True)
class Tables:
    shape: Shape
    paths: dict[str, Path]
    removed: int


def generate(shape, folder, seed):
    """Each party gets its rows in an order of its own. Values repeat often within any one column,
    and no two columns share a value, so the answer is the same in both modes."""
    rng = np.random.default_rng(seed)
    distinct = max(1, round(shape.rows * (1 - shape.duplicates)))
    people = np.append(np.arange(distinct), rng.integers(distinct, size=shape.rows - distinct))
    rng.shuffle(people)
    common, base = round(shape.rows * shape.common), int(distinct ** (1 / shape.parties)) + 2
    folder.mkdir(parents=True, exist_ok=True)
    paths = {}
    for place, party in enumerate(PARTIES[: shape.parties]):
        numbers = np.arange(shape.rows)
        numbers[common:] += place * shape.rows
        order = rng.permutation(shape.rows)
        digit = pl.Series(people[order] // base**place % base)
        table = pl.LazyFrame({"number": numbers[order], "digit": digit}).select(
            pl.format("C{}", pl.col("number") + 10**9).alias("id"),
            *(
                pl.format(f"{place}.{column}-{{}}", pl.col("digit") * (2 * column + 7)).alias(
                    f"field{column}"
                )
                for column in range(shape.columns)
            ),
        )
        paths[party] = folder / f"{party}.{shape.suffix}"
        getattr(table, f"sink_{shape.suffix}")(paths[party])
    return Tables(shape, paths, common - len(np.unique(people[:common])))
