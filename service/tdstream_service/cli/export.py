"""`tdstream export`"""

from typing import Annotated

import typer

from tdstream_service.cli import reading
from tdstream_service.cli.options import Token, Url


def export(
    stream: Annotated[str, typer.Argument(help="The stream to write out.")],
    file: Annotated[str, typer.Argument(help="The Parquet file to make.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Write a stream's transitions as Parquet that `feed` reads back to the same values."""
    import tdstream
    from tdstream.files.logs import counted

    with reading.reporting() as (_, progress):
        rows = tdstream.export(stream, file, overwrite=overwrite, url=url, token=token, progress=progress)
    print(f"Wrote {counted(rows, 'transition')} to {file}.")
