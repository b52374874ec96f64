import httpx
import numpy as np
import pytest

from tdstream import BadInput, Conflict, NotFound
from tdstream_schemas.batch import make_batch
from tdstream_schemas.frames import Bookmark

EPISODE = [
    {"state": "A", "reward": 1, "next_state": "B", "action": "go"},
    {"state": "B", "reward": 2, "terminated": True},
]


@pytest.fixture(scope="module")
def http(service):
    with httpx.Client(base_url=f"{service.url}/v1/streams/", trust_env=False) as http:
        yield http


def test_a_first_transition_creates_the_stream_and_the_next_query_sees_it(http, name):
    assert http.post(f"{name.upper()}/transitions", json=EPISODE).json() == {"accepted": 2}
    reply = http.get(f"{name}/values", params={"state": ["B", "never"]}).json()
    assert {key: reply[key] for key in ("stream", "gamma", "primary", "transitions", "behind", "next")} == {
        "stream": name,
        "gamma": 0.99,
        "primary": "td_lambda",
        "transitions": 2,
        "behind": {},
        "next": None,
    }
    seen, unseen = reply["values"]
    assert (seen["state"], seen["value"], seen["visits"]) == ("B", 2, 1)
    assert {n: e["value"] for n, e in seen["estimates"].items()} == pytest.approx(
        dict.fromkeys(("td_lambda", "td0", "mc", "batch_td"), 2)
    )
    assert (unseen["value"], unseen["visits"]) == (None, 0)
    assert {estimate["value"] for estimate in unseen["estimates"].values()} == {None}
    assert [row["state"] for row in http.get(f"{name}/values").json()["values"]] == ["A", "B"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"state": "A"', "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        ('{"state": "A", "next_state": "B"}', "reward is missing"),
        ('{"state": "A", "reward": 1}', "next_state is missing"),
        ('{"state": null, "reward": 1, "done": true}', "state is missing"),
        ('{"state": "A", "reward": NaN, "done": true}', "reward"),
        ('{"state": "A", "reward": 1e999, "done": true}', "reward"),
        ('{"state": "A", "reward": 1e200, "done": true}', "reward"),
        ('{"state": "A", "reward": "1", "done": true}', "reward"),
        ('{"state": "A", "reward": 1, "terminated": 7}', "terminated"),
        ('[{"s": 1, "r": 0, "done": true}, {"s": [Infinity], "r": 0, "done": true}]', "state[1] holds inf"),
        ('{"s": ' + "[" * 30 + "]" * 30 + ', "r": 0, "done": true}', "nested"),
        ('{"producer": "a b", "seq": 0, "transitions": []}', "producer"),
        ("7", "must be an object"),
    ],
    ids=range(14),
)
def test_bad_input_is_refused_whole_with_its_cause_and_counted(http, client, name, body, cause):
    client.post(name, EPISODE)
    response = http.post(f"{name}/transitions", content=body)
    assert response.status_code == 422 and cause in response.json()["detail"]
    status = client.stream(name)
    assert (status["transitions"], status["rejected"]) == (2, 1)
    assert cause in status["problems"][0]["reason"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"gama": 1}, "gama"),
        ({"primary": "x"}, "primary"),
        ({"learners": {}}, "learners"),
        ({"learners": {"x": {"kind": "sarsa"}}}, "learners.x"),
        (
            {"learners": {"x": {"kind": "td0", "alpha": 0}}},
            'alpha: must be a number in (0, 1], "mean" or "auto"',
        ),
        ({"learners": {"x": {"kind": "td0", "lambda": 0.5}}}, "lambda"),
    ],
)
def test_bad_settings_name_their_field_and_make_no_stream(http, name, change, cause):
    response = http.put(name, json=change)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert http.get(name).status_code == 404


def test_short_and_long_names_and_every_way_to_end_may_be_mixed(client, name):
    client.configure(name, gamma=0.5)
    rows = [
        {"state": "end", "reward": 8, "done": 1, "s": "unused", "note": [1]},
        {"s": "a", "r": 1, "s_next": "end", "done": True, "truncated": True, "terminated": None},
        {"state": "b", "r": 1, "next_state": "end", "terminated": True, "truncated": True},
    ]
    assert client.post(name, []) == {"accepted": 0}
    client.post(name, rows)
    assert [client.value(name, state, "mc") for state in ("end", "a", "b")] == [8, 5, 1]


def test_bad_queries_name_their_field(http, client, name):
    client.post(name, EPISODE)
    for query, status, field in [
        ("limit=100001", 422, "limit"),
        ("learner=x", 404, "learner"),
        ("stderr=true", 422, "stderr"),
        ("after=Z", 422, "after"),
    ]:
        response = http.get(f"{name}/values?{query}")
        assert (response.status_code, response.json()["detail"].split(":")[0]) == (status, field)
    assert http.post("no such name/transitions", json=EPISODE).status_code == 422


def test_a_body_past_the_limit_is_refused_even_when_its_length_is_not_given(http, name):
    for body in (b" " * (2**24 + 1), iter([b" " * 2**20] * 17)):
        assert http.post(f"{name}/transitions", content=body).status_code == 413


def test_a_field_left_out_keeps_its_value_and_the_primary_stays_while_it_can(client, name):
    td, mc = {"kind": "td0"}, {"kind": "mc"}
    assert client.configure(name, gamma=1, learners={"a": td, "b": mc})["primary"] == "a"
    assert client.configure(name, learners={"b": mc, "a": td})["primary"] == "a"
    status = client.configure(name, learners={"c": td, "b": mc})
    assert (status["primary"], status["gamma"], list(status["learners"])) == ("c", 1, ["c", "b"])


def test_pages_hold_every_state_once_in_any_order(client, name):
    states = np.random.default_rng(0).permutation(250)
    client.post_batch(name, make_batch(states, states % 7, states, terminated=True))
    stored = [int(state) for state in client.values(name)["state"]]
    assert sorted(stored) == list(range(250))
    for order, expected in [
        ({}, stored),
        ({"sort": "state"}, list(range(250))),
        ({"sort": "mc", "descending": True}, sorted(stored, key=lambda state: -(state % 7))),
        ({"search": "24", "sort": "state"}, [24, 124, 224, *range(240, 250)]),
    ]:
        listed, after = [], None
        while after is not None or not listed:
            page = client.query(name, limit=11, after=after, **order)
            listed, after = listed + [int(row["state"]) for row in page["values"]], page["next"]
        assert listed == expected
        assert [
            int(row["state"]) for row in client.query(name, limit=5, offset=7, **order)["values"]
        ] == expected[7:12]


def test_a_query_tries_the_exact_key_and_then_the_value_that_it_spells(http, client, name):
    client.post(name, [{"s": s, "r": r, "done": True} for r, s in enumerate([[1, 0], 2, "3.0", 3])])
    assert client.value(name, "[1 ... 2]") is None
    rows = http.get(f"{name}/values", params={"state": ["(1, 0)", "2.0", "3.0", "02"]}).json()["values"]
    assert [(row["state"], row["value"]) for row in rows] == [
        ("[1,0]", 0),
        ("2", 1),
        ("3.0", 2),
        ("02", None),
    ]


def test_actions_have_their_counts_values_and_advantages(client, name):
    client.post(name, [{"s": "A", "a": a, "r": r, "done": True} for a, r in [("l", 0), ("r", 4), ("r", 2)]])
    found = {a["action"]: [a["count"], a["q"], a["advantage"]] for a in client.actions(name, "A")}
    assert found == {"l": pytest.approx([1, 0, -2]), "r": pytest.approx([2, 3, 1])}


def test_a_batch_and_its_bookmark_are_committed_together_or_not_at_all(client, name):
    batch = make_batch([1], [1], [1], terminated=True)
    client.post_batch(name, batch, Bookmark("log", None, "1"))
    with pytest.raises(Conflict, match="bookmark"):
        client.post_batch(name, batch, Bookmark("log", None, "1"))
    with pytest.raises(BadInput):
        client.post_batch(name, make_batch([1], [1], episode=1))
    assert (client.bookmarks(name), client.stream(name)["transitions"]) == ({"log": "1"}, 1)


def test_a_deleted_stream_leaves_nothing_behind(service, client, name):
    client.post(name, EPISODE)
    client.delete(name)
    with pytest.raises(NotFound):
        client.value(name, "A")
    assert not (service.catalog.data / name).exists()
    client.post(name, EPISODE[1:])
    assert client.value(name, "A") is None


def test_openapi_describes_the_bodies_and_every_reference_resolves(service):
    response = httpx.get(f"{service.url}/openapi.json", trust_env=False)
    referred = {part.split('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert {"Transition", "Event", "Envelope"} <= referred <= set(response.json()["components"]["schemas"])
