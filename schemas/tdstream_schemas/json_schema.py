"""JSON Schema for other languages. `make schemas` writes it to schemas/json."""

import json
import sys
from pathlib import Path

from pydantic import TypeAdapter

from tdstream_schemas.messages import Envelope, Event, Query, Receipt, Transition
from tdstream_schemas.settings import StreamSettings

MODELS = {
    "transition": Transition,
    "event": Event,
    "envelope": Envelope,
    "receipt": Receipt,
    "query": Query,
    "settings": StreamSettings,
}


def schema_files() -> dict[str, str]:
    """Each file's name and text."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.json": json.dumps(dialect | TypeAdapter(model).json_schema(), indent=2) + "\n"
        for name, model in MODELS.items()
    }


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
