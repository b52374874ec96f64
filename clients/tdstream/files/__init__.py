"""Logs and offline data sets: files in, and Parquet out. See docs/files.md.

A file is cut into pieces (`sources`), each checked into rows (`checking`). Rows become logs, which wait on
disk (`logs`), and the part of each that a stream lacks is delivered with a bookmark (`deliveries`).
"""

from tdstream.files.exporting import export
from tdstream.files.feeding import Fed, feed

__all__ = ["Fed", "export", "feed"]
