"""Hands a few sample groups from the daemon to `twinless run` on the same machine.

They are cell values, so they never go through a broker. They wait in the state folder, for a
minute at most, and only if the request asked for them.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

Samples = list[list[dict[str, str]]]

GROUPS = ROWS = 3
LIFE_SECONDS = 60


def leave(state: Path, run: str, samples: Samples) -> None:
    (state / "samples").mkdir(exist_ok=True)
    (state / "samples" / run).write_text(json.dumps(samples))


def take(state: Path, run: str) -> Samples:
    """Empty if there are none, or if they are out of this user's reach."""
    samples: Samples = []
    path = state / "samples" / Path(run).name
    with suppress(OSError, ValueError):
        samples = json.loads(path.read_text())
        path.unlink()
    return samples


def sweep(state: Path) -> None:
    shutil.rmtree(state / "samples", ignore_errors=True)
