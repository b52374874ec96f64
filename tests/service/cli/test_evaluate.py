import json
import os
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from tdstream import BadInput
from tdstream_service.cli import evaluate as command
from tests.clients.files.reading import INPUTS


def evaluate(*arguments):
    app = typer.Typer()
    app.command()(command.evaluate)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_evaluate_gives_a_files_values_with_no_service():
    reply = json.loads(evaluate(INPUTS / "spreadsheet.csv", "--gamma", "1", "--format", "json").stdout)
    assert {row["state"]: row["estimates"]["mc"]["value"] for row in reply["values"]} == {"1": 2.5, "2": 2.25}


def test_output_is_utf_8_whatever_the_systems_encoding(tmp_path):
    (tmp_path / "log").write_text("s,r,s_next\n家,1,\n", encoding="utf-8")
    program = [sys.executable, "-m", "tdstream_service", "evaluate", tmp_path / "log"]
    printed = subprocess.check_output(program, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()
    assert "γ = 0.99" in printed and "家" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8_is_printed_as_it_is(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    path.write_text("s,r,s_next\na,1,\n")
    program = [sys.executable, "-m", "tdstream_service", "evaluate", path.name]
    printed = subprocess.check_output(program, cwd=tmp_path, env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert b"caf\xe9" in printed


def test_evaluate_takes_columns_and_rewards(tmp_path):
    (tmp_path / "log").write_text("who,what\n1,a=b\n1,buy\n2,a=b\n")
    options = "--column", "session=who", "--column", "event=what", "--reward", "a=b=-1", "--reward", "buy=10"
    rows = evaluate(tmp_path / "log", *options, "--format", "csv").stdout.splitlines()
    assert sorted(row.split(",")[:2] for row in rows[1:]) == [["a=b", "4.0"], ["buy", "10.0"]]


@pytest.mark.parametrize(("option", "message"), [("--column", "ROLE=NAME"), ("--reward", "STATE=VALUE")])
def test_an_option_without_its_equals_sign_is_explained(option, message):
    with pytest.raises(BadInput, match=message):
        evaluate(INPUTS / "clicks.csv", option, "cart")
