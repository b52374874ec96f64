from tdstream_schemas.json_schema import schema_files
from tests.programs import ROOT


def test_the_published_schemas_are_those_of_the_models():
    published = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "schemas/json").iterdir()}
    assert published == schema_files(), "run `make schemas`"
