"""The manual's examples run, and say what the product does."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import typer

from tdstream_service.cli.app import app
from tests.programs import ROOT, eventually, program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def run(service, tmp_path):
    """Runs a command where the default addresses are those of the shared service, and returns its output."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = os.environ | {"TDSTREAM_URL": service.url, "TDSTREAM_BROKER": service.broker_url, "PATH": path}
    ports = {"8300": service.url.rpartition(":")[2], "1883": service.broker_url.rpartition(":")[2]}

    def run(*command):
        command = [re.sub(r"\b(8300|1883)\b", lambda port: ports[port[0]], str(part)) for part in command]
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readme_examples_print_what_it_shows(run, client):
    program("mosquitto_pub"), program("curl")
    if "lake" in [stream["stream"] for stream in client.streams()]:
        client.delete("lake")
    assert run(sys.executable, "-c", *blocks("README.md", "python")) == "0.9\n"
    publish, curl, query, *table = blocks("README.md", "console")[0].splitlines()
    run("sh", "-c", publish.removeprefix("$ "))
    eventually(lambda: client.stream("lake")["transitions"] == 3)
    assert json.loads(run("sh", "-c", curl.removeprefix("$ ")))["values"][0]["value"] == 0.5
    assert [line.rstrip() for line in run("sh", "-c", query.removeprefix("$ ")).splitlines()] == table
    client.delete("lake")


def test_the_python_pages_examples_run(run):
    printed = run(sys.executable, "-c", "\n".join(blocks("docs/python.md", "python"))).splitlines()
    assert (printed[1], printed[-1]) == ("0.9", "1.0")


def values_printed(output):
    return {state: float(value) for state, value in map(str.split, output.splitlines())}


def test_the_funnel_example_finds_the_chance_of_a_purchase(run):
    found = values_printed(run(sys.executable, ROOT / "examples/funnel.py"))
    assert found == pytest.approx({"home": 0.21, "product": 0.35, "cart": 0.7, "purchase": 1}, abs=0.06)


def test_the_javascript_agent_learns_the_random_walk(run, client, tmp_path):
    node, npm = program("node"), program("npm")
    shutil.copy(ROOT / "examples/agent.mjs", tmp_path)
    run(npm, "install", "--prefix", ".", "--silent", "--no-audit", "--prefer-offline", "mqtt@5")
    found = values_printed(run(node, "agent.mjs"))
    assert found == pytest.approx({str(state): state / 6 for state in range(1, 6)}, abs=0.15)
    assert client.stream("js-walk")["episodes"] == 500


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`tdstream (\w+)` \|", manual)) == set(typer.main.get_command(app).commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_the_readme_lists_the_page(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text(encoding="utf-8")
