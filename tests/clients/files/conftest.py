import itertools

import pytest

from tdstream.files import parquet, pieces, sessions


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file and returns its path."""
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / (name or f"log-{next(numbers)}.txt")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_pieces(monkeypatch):
    """Puts the seams of a large file into a small one."""
    monkeypatch.setattr(pieces, "CHARACTERS", 45)
    monkeypatch.setattr(parquet, "ROWS", 3)
    monkeypatch.setattr(sessions, "_ROWS", 2)
