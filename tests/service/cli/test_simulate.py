import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest

from tdstream_schemas.errors import BadInput, Unavailable
from tdstream_service.cli.simulate import simulate


def test_simulate_ends_with_each_learners_error(cli, client, name):
    done = cli("simulate", "gridworld", "--stream", name, "--agents", 50, "--episodes", 10_000, "--seed", 1)
    errors = dict(re.findall(r"^ +(\w+) +1 +14 +([\d.]+)", done.stdout, re.MULTILINE))
    assert errors.keys() == {"td_lambda", "td0", "mc", "batch_td"}, done.stderr
    assert all(0 < float(error) < 1 for error in errors.values())
    assert client.value(name, (0, 3)) == pytest.approx(-22, abs=1)


def test_a_policy_is_found_in_the_current_folder_and_observations_are_binned(
    service, client, name, tmp_path, monkeypatch
):
    (tmp_path / "balance.py").write_text("def act(seen):\n    return int(seen[2] + seen[3] > 0)\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    options = {"bins": "1,1,4,4", "low": "-0.2", "high": "0.2", "policy": "balance:act"}
    simulate("CartPole-v1", name, episodes=2, seed=0, url=service.url, broker=service.broker_url, **options)
    assert client.stream(name)["transitions"] > 400  # at random, the pole falls in about 20 steps
    assert client.value(name, [0, 0, 0.01, 0.01]) > 10


def test_ctrl_c_ends_a_paced_run_with_its_errors(service, client, name):
    client.configure(name)
    places = "--url", service.url, "--broker", service.broker_url, "--stream", name
    command = [sys.executable, "-m", "tdstream_service", "simulate", "random-walk", "--rate", "200", *places]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and client.stream(name)["episodes"] < 3:
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert f"Sent {client.stream(name)['transitions']:,} steps" in output
    assert "RMS error" in output


def test_with_no_service_it_says_how_to_start_one():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="tdstream serve"):
            simulate("random-walk", url=f"http://127.0.0.1:{unanswered.getsockname()[1]}")


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("random-walk", {"steps": 1, "episodes": 1}, "not both"),
        ("random-walk", {"rate": 0}, "--rate must be"),
        ("random-walk", {"bins": "3"}, "for Gymnasium ids"),
        ("CartPole-v1", {}, "--bins 8"),
        ("CartPole-v1", {"bins": "many"}, "--bins must be a number"),
        ("FrozenLake-v1", {"policy": "absent:act"}, "No module named 'absent'"),
        ("FrozenLake-v1", {"policy": "math:pi"}, "not a function"),
    ],
)
def test_bad_options_are_explained_before_anything_is_sent(env, options, message, service, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(BadInput, match=message):
        simulate(env, url=service.url, broker=service.broker_url, **options)
