"""Folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Make a rename in `folder` durable."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def building(folder: Path, scratch: Path) -> Iterator[None]:
    """Make `scratch` for the block to fill. It then becomes `folder`, or is removed if the block fails."""
    scratch.mkdir()
    try:
        yield
        sync_folder(scratch)
        scratch.replace(folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
