import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _at_the_service(service, monkeypatch, _no_outside_settings):
    monkeypatch.setenv("TDSTREAM_URL", service.url)
    monkeypatch.setenv("TDSTREAM_BROKER", service.broker_url)


def test_the_example_shows_the_trained_policys_value_and_not_its_history(capsys):
    runpy.run_path(ROOT / "examples" / "watch_policy.py")
    first, *_, last = map(float, re.findall(r"V\(start\) = (\S+)", capsys.readouterr().out))
    assert first < 0.3
    assert last == pytest.approx(0.9, abs=0.06)  # six steps to the goal, and a few falls while exploring


@pytest.mark.parametrize("page", ["gymnasium.md", "simulate.md"])
def test_the_python_on_the_page_runs_and_prints_values(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
        assert re.search(r"\d\.\d", capsys.readouterr().out)
