import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tdstream_schemas.errors import BadInput
from tdstream_service.server import Server
from tests.programs import eventually


def scrape(client, stream):
    families = text_string_to_metric_families(client.request("GET", "/metrics").text)
    return {
        (sample.name, sample.labels.get("learner")): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("stream", stream) == stream
    }


def test_metrics_give_a_streams_counts_until_it_is_deleted(client, name):
    steps = [
        {"state": "A", "reward": 1, "terminated": True},
        {"state": "A", "reward": 1, "next_state": "B"},
        {"state": "C", "reward": 1, "next_state": "A"},
    ]
    client.post(name, steps)
    with pytest.raises(BadInput):
        client.post(name, [{"state": "A"}])
    eventually(lambda: not client.query(name, [])["behind"])

    found = scrape(client, name)
    expected = {
        ("tdstream_broker_connected", None): 1,
        ("tdstream_transitions_total", None): 3,
        ("tdstream_episodes_total", None): 1,
        ("tdstream_cuts_total", None): 1,
        ("tdstream_rejected_messages_total", None): 1,
        ("tdstream_open_episodes", None): 1,
        ("tdstream_states", None): 2,
        ("tdstream_storage_failed", None): 0,
        ("tdstream_learner_held_transitions", "mc"): 1,
        ("tdstream_learner_behind_transitions", "batch_td"): 0,
        ("tdstream_learner_window_transitions", "td0"): 3,
        ("tdstream_learner_stopped", "td0"): 0,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["tdstream_journal_bytes", None] > 0

    client.delete(name)
    assert ("tdstream_transitions_total", None) not in scrape(client, name)


def test_metrics_and_the_dashboards_data_need_the_token_and_show_a_damaged_stream(tmp_path):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "journal.db").write_text("not a database" * 100)
    with (
        Server(tmp_path, http_port=0, mqtt_port=0, token="secret") as server,
        httpx.Client(base_url=server.url, trust_env=False) as http,
    ):
        stream = "/dashboard/streams/bad"
        for path in "/metrics", "/dashboard/streams", f"{stream}/history", f"{stream}/values.csv":
            assert http.get(path).status_code == 401
        http.headers["Authorization"] = "Bearer secret"
        assert 'tdstream_storage_failed{stream="bad"} 1.0' in http.get("/metrics").text
        assert "damaged" in http.get("/dashboard/streams").json()[0]["error"]
