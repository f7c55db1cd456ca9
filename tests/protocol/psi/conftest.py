import pytest

from tests.support.scripts import either_library  # noqa: F401
from twinless.protocol.psi import private, shards, stage


@pytest.fixture
def small_shards(monkeypatch):
    """Several shards, pieces and lists from a few hundred IDs."""
    monkeypatch.setattr(shards, "SHARD_IDS", 64)
    monkeypatch.setattr(private, "PIECE_IDS", 24)
    monkeypatch.setattr(stage, "LIST_IDS", 16)
