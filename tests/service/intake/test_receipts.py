import pytest

from tdstream import Conflict
from tdstream_service.intake.receipts import ProducerRecord
from tests.wire import Wire

pytestmark = pytest.mark.broker


@pytest.fixture
def send(service, name):
    """Publishes an envelope of one last step, and returns the receipt."""
    with Wire(service.broker_url) as wire:
        receipt = wire.listen(f"tdstream/{name}/receipts/p1")

        def send(seq, reward=1, **fields):
            steps = [{"s": "A", "r": reward, "done": True}]
            wire.publish(
                f"tdstream/{name}/transitions", {"producer": "p1", "seq": seq, "transitions": steps} | fields
            )
            return receipt()

        yield send


def test_an_envelope_sent_again_counts_once(send, client, name):
    assert [send(0), send(1, first=1), send(0)] == [{"seq": n, "refused": []} for n in (0, 1, 1)]
    status = client.stream(name)
    assert (status["transitions"], status["duplicates"], status["rejected"]) == (2, 1, 0)


def test_an_envelope_that_comes_early_gets_the_current_receipt_and_is_not_taken(send, client, name):
    assert [send(1)["seq"], send(0)["seq"], send(2)["seq"], send(1)["seq"]] == [-1, 0, 0, 1]
    assert client.stream(name)["transitions"] == 2


def test_a_producer_outlives_its_stream_and_the_jump_is_reported(send, client, name):
    send(0), send(1)
    client.delete(name)
    receipt = send(2, first=2)
    assert receipt["seq"] == 2 and "0 to 1" in receipt["notice"]
    assert client.stream(name)["transitions"] == 1


def test_a_refusal_uses_its_number_and_is_repeated_until_first_passes_it(send, client, name):
    refused = send(0, reward=float("nan"))
    assert refused["seq"] == 0 and "finite" in refused["refused"][0]["reason"]
    assert send(1) == {"seq": 1, "refused": refused["refused"]}
    assert send(2, first=1) == {"seq": 2, "refused": []}
    status = client.stream(name)
    assert (status["transitions"], status["rejected"], status["problems"][0]["sender"]) == (2, 1, "p1")


def test_a_bad_gamma_is_refused_and_uses_its_number(send):
    assert "gamma" in send(0, gamma=2)["refused"][0]["reason"]
    assert send(1, first=1) == {"seq": 1, "refused": []}


def test_over_http_an_envelope_that_was_not_taken_gets_no_200(client, name):
    with pytest.raises(Conflict, match="0 must come first"):
        client.request(
            "POST", f"/v1/streams/{name}/transitions", {"producer": "p", "seq": 1, "transitions": []}
        )


def test_a_number_that_comes_again_with_other_content_is_refused_aloud(send, client, name):
    send(0)
    (refusal,) = send(0, reward=5)["refused"]
    assert refusal["seq"] == 0 and "new, random id" in refusal["reason"]
    status = client.stream(name)
    assert (status["transitions"], status["duplicates"], status["rejected"]) == (1, 0, 1)


def test_an_envelopes_gamma_applies_to_a_new_stream_and_a_mismatch_is_reported(send, client, name):
    assert "notice" not in send(0, gamma=0.5)
    assert "has gamma 0.5, not 0.9" in send(1, gamma=0.9)["notice"]
    status = client.stream(name)
    assert (status["gamma"], status["transitions"]) == (0.5, 2)


def test_a_producers_record_stays_small_and_an_old_number_is_never_called_a_duplicate():
    record = ProducerRecord()
    for seq in range(5000):
        record.use(seq, 0, seq, "bad" if seq % 100 == 0 else None)
    assert len(record.checksums) < 1100 and len(record.refusals) < 12
    assert [record.judge(seq, 0, seq).name for seq in (0, 4999, 5000, 5001)] == [
        "REUSED",
        "DUPLICATE",
        "NEXT",
        "EARLY",
    ]
