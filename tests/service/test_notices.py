import numpy as np

from tdstream.tasks import make_task
from tdstream_service import Evaluator
from tests.programs import eventually


def notices(evaluator):
    return {notice["kind"]: notice["text"] for notice in evaluator.query(limit=1)["notices"]}


def test_a_steady_markov_stream_has_none():
    with Evaluator(gamma=1, follow=False) as evaluator:
        evaluator.send_columns(make_task("random-walk").sample(20_000, 0))
        assert notices(evaluator) == {}


def test_monte_carlo_says_that_it_waits_for_an_episode_to_finish():
    with Evaluator() as evaluator:
        evaluator.send_batch([0, 1] * 5, None, [1] * 10, [1, 0] * 5)
        assert "mc is waiting for an episode to finish, and holds 10 steps" in notices(evaluator)["waiting"]
        evaluator.send(0, None, 1, terminated=True)
        assert notices(evaluator) == {}


def test_agents_that_share_a_label_are_noticed():
    states = np.random.default_rng(0).integers(0, 20, (2, 500))
    with Evaluator() as evaluator:
        evaluator.send_batch(states[0], None, np.zeros(500), states[1])
        assert "share a label" in notices(evaluator)["cuts"]


def test_continuous_states_are_noticed():
    path = np.random.default_rng(0).random(501)
    with Evaluator() as evaluator:
        evaluator.send_batch(path[:-1], None, np.zeros(500), path[1:])
        assert "continuous" in notices(evaluator)["new_states"]


def test_states_that_are_not_markov_are_noticed():
    rng = np.random.default_rng(0)
    with Evaluator(gamma=1) as evaluator:
        for side in rng.integers(0, 2, 2000):
            evaluator.send(f"door {side}", None, 0, "hall")
            evaluator.send("hall", None, side + rng.normal(), terminated=True)
        assert "Trust mc" in eventually(lambda: notices(evaluator).get("not_markov"))


def test_a_learner_that_diverges_stops_and_says_so_while_the_others_go_on():
    wild = {"kind": "td_lambda", "trace": "accumulating", "alpha": 1, "lambda": 1}
    with Evaluator(gamma=1, learners={"wild": wild, "mc": {"kind": "mc"}}) as evaluator:
        evaluator.send_batch(
            [0] * 20_000, None, [1] * 20_000, [0] * 20_000, terminated=np.arange(20_000) % 50 == 49
        )
        estimates = evaluator.query([0])["values"][0]["estimates"]
        assert (estimates["wild"]["value"], estimates["mc"]["value"]) == (None, 50)
        assert notices(evaluator)["stopped"].startswith("wild has stopped")


def test_a_value_that_does_not_exist_is_null_with_the_reason():
    with Evaluator(gamma=1) as evaluator:
        evaluator.send("out", None, 3, terminated=True)
        evaluator.send("loop", None, 1, "loop")
        out, loop = (row["estimates"]["batch_td"] for row in evaluator.query(["out", "loop"])["values"])
        assert (round(out["value"], 9), loop["value"]) == (3, None)
        assert "loop" in loop["reason"]
