import csv
import io
import json

import pytest

from tests.programs import free_port


def last_steps(rewards):
    return [{"s": state, "a": "go", "r": reward, "done": True} for state, reward in rewards.items()]


def test_the_table_has_the_learners_side_by_side_and_states_as_plain_text(cli, client, name):
    client.post(name, last_steps({10: 1, 9: 0.5, "[red]\x1b[2J": 2}))
    lines = [line.split() for line in cli("query", name).stdout.splitlines()]
    assert lines[1] == ["state", "visits", "td_lambda", "td0", "mc", "batch_td"]
    assert lines[3] == ["9", "1", *["0.5000"] * 4]
    assert [line[0] for line in lines[4:]] == ["10", "[red]\\x1b[2J"]


def test_top_and_actions(cli, client, name):
    client.post(name, last_steps({"low": 1, "high": 3, "middle": 2}))
    reply = json.loads(cli("query", name, "--top", 2, "--actions", "--format", "json").stdout)
    assert [(row["state"], row["actions"][0]["count"]) for row in reply["values"]] == [
        ("high", 1),
        ("middle", 1),
    ]
    assert "Q(s, a)" in cli("query", name, "low", "--actions").stdout


def test_csv_holds_every_state_and_a_formula_stays_text(cli, client, name):
    client.post(name, last_steps({"=1+1": 1, "-3": 2, "-x,\n": 3} | dict.fromkeys(range(150), 0)))
    rows = list(csv.DictReader(io.StringIO(cli("query", name, "--format", "csv", "--learner", "mc").stdout)))
    assert len(rows) == 153
    assert {row["state"]: row["mc"] for row in rows if row["mc"] != "0.0"} == {
        "'=1+1": "1.0",
        "-3": "2.0",
        "'-x,\n": "3.0",
    }


def test_stream_set_adds_changes_and_removes_learners_on_a_live_stream(cli, client, name):
    client.post(name, last_steps({"A": 10}))
    cli(
        "stream",
        "set",
        name,
        "--gamma",
        0.5,
        "--learner",
        "fast=td0:alpha=0.5",
        "--remove",
        "td0",
        "--keep",
        "2MB",
    )
    assert client.value(name, "A", "fast") == 5
    shown = cli(
        "stream", "set", name, "--learner", "fast:alpha=1", "--since", "now", "--primary", "fast"
    ).stdout
    assert "fast=td0:" in shown and "since=1" in shown
    status = client.stream(name)
    assert (status["gamma"], status["keep"], status["primary"]) == (0.5, 2_000_000, "fast")
    assert list(status["learners"]) == ["td_lambda", "mc", "batch_td", "fast"]
    assert (client.value(name, "A"), client.value(name, "A", "mc")) == (None, 10)


def test_stream_show_lists_refusals_and_delete_removes_it_from_the_list(cli, client, name):
    client.configure(name)
    with pytest.raises(ValueError, match="state"):
        client.post(name, [{"reward": 1}])
    assert "refused: state is missing" in cli("stream", "show", name).stdout
    assert name in cli("stream", "list").stdout.split()
    cli("stream", "delete", name, input="")
    assert name not in [stream["stream"] for stream in client.streams()]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["query", "nothing"], "there is no nothing"),
        (["query", "x", "--url", f"http://127.0.0.1:{free_port()}"], "tdstream serve"),
        (["stream", "set", "x", "--learner", "sarsa"], "learners.sarsa"),
        (["stream", "set", "x", "--keep", "lots"], "--keep"),
    ],
    ids=range(4),
)
def test_a_failure_is_one_line_that_names_the_cause(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and cause in result.stderr
