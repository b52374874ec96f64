import asyncio
import subprocess
import sys
import threading

import numpy as np
import pandas
import polars
import pytest

from tdstream import AsyncClient, AsyncProducer, BadInput, Producer, Refused, export, feed
from tests.programs import eventually

pytestmark = pytest.mark.broker


def journalled(client, name):
    rows = []
    for batch in client.journal(name):
        rows += zip(
            (batch.state.keys[code] for code in batch.state.codes), batch.reward.tolist(), strict=True
        )
    return rows


def test_single_steps_and_batches_keep_the_order_of_the_calls(service, client, name):
    with Producer(name, service.broker_url, frame_bytes=4096) as producer:
        for start in range(0, 9000, 3000):
            for n in range(start, start + 1000):
                producer.send(n, None, n, n + 1)
            numbers = np.arange(start + 1000, start + 3000)
            producer.send_batch(numbers.astype(str), None, numbers, numbers + 1.0)
    assert journalled(client, name) == [(str(n), n) for n in range(9000)]
    assert client.stream(name)["cuts"] == 0


def test_a_lone_step_leaves_without_a_flush(service, client, name):
    client.configure(name)
    with Producer(name, service.broker_url) as producer:
        for reward in (1, 3):
            producer.send("A", None, reward, terminated=True)
        eventually(lambda: client.value(name, "A", "mc") == 2)


def test_arguments_are_copied_at_the_call(service, client, name):
    state, states = np.array([1, 2]), np.array([5])
    with Producer(name, service.broker_url) as producer:
        producer.send(state, np.int64(0), np.float32(1), None, np.True_)
        producer.send_batch(states, None, [2], None, terminated=True)
        state[:] = states[:] = 9
    assert journalled(client, name) == [("[1,2]", 1), ("5", 2)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.send(None, 0, 1, 2), "state is missing"),
        (lambda p: p.send(1, 0, 1), "next_state is missing"),
        (lambda p: p.send(1, 0, 1, truncated=True), "next_state is missing"),
        (lambda p: p.send(1, object(), 1, 2), "action is a object"),
        (lambda p: p.send(10**5000, 0, 1, 2), "state is longer"),
        (lambda p: p.send(1, 0, float("nan"), 2), "reward must be a finite"),
        (lambda p: p.send(1, 0, 10**400, 2), "reward must be a finite"),
        (lambda p: p.send(1, 0, "1", 2), "reward must be a finite"),
        (lambda p: p.send(1, 0, 1, 2, "False"), "terminated must be true or false"),
        (lambda p: p.send(1, 0, 1, 2, np.array([True, False])), "terminated must be true or false"),
        (lambda p: p.event(None, "home"), "episode is missing"),
        (lambda p: p.send_batch([1, 2], None, [0, 0, 0], [1, 2, 3]), "state has 2 rows"),
        (lambda p: p.send_batch([1, 2], None, [0, np.inf], [1, 2]), r"reward\[1\]"),
        (lambda p: p.send_batch([1, 2], None, [0, 0], [1, None]), r"next_state\[1\] is missing"),
        (lambda p: p.send_batch("ab", None, [0, 0], [1, 2]), "state must be a sequence"),
        (lambda p: p.send_batch([1, 2], None, [0, 0], [1, 2], terminated=[0, 2]), "true and false"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_raises_at_the_call_and_sends_nothing(service, client, name, call, cause):
    with Producer(name, service.broker_url) as producer:
        with pytest.raises(BadInput, match=cause):
            call(producer)
        producer.send("ok", None, 1, terminated=True)
    assert journalled(client, name) == [("ok", 1)]


def test_threads_may_share_a_producer(service, client, name):
    with Producer(name, service.broker_url) as producer:

        def walk(episode):
            for n in range(20_000):
                producer.send(n % 5, 0, 0.0, (n + 1) % 5, episode=episode)

        threads = [threading.Thread(target=walk, args=(episode,)) for episode in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    status = client.stream(name)
    assert (status["transitions"], status["open_episodes"], status["cuts"]) == (80_000, 4, 0)


def test_a_named_agent_goes_on_with_its_episode_from_a_new_producer(service, client, name):
    with Producer(name, service.broker_url, agent="robot", gamma=1) as producer:
        producer.send("A", None, 1, "B")
    with pytest.raises(BadInput, match="closed"):
        producer.send("B", None, 5, terminated=True)
    with Producer(name, service.broker_url, agent="robot") as producer:
        producer.send("B", None, 2, terminated=True)
    assert client.value(name, "A", "mc") == 3


def test_bins_are_stored_so_that_anyone_can_ask_by_observation_and_other_bins_are_refused(
    service, client, name
):
    with Producer(name, service.broker_url, bins=[[0.0], [0.5]]) as producer:
        producer.send("bin[1,0]", None, 7, terminated=True)
    assert [client.value(name, observation) for observation in ([0.3, 0.1], np.array([1, 0]), (-1, 0))] == [
        7,
        7,
        None,
    ]
    with (
        pytest.raises(Refused, match="other bins"),
        Producer(name, service.broker_url, bins=[[0.0]]) as producer,
    ):
        producer.send("bin[1]", None, 7, terminated=True)


def test_the_asyncio_twins_do_the_same(service, name):
    async def run():
        async with AsyncProducer(name, service.broker_url, gamma=0.5) as producer:
            await producer.send("A", 0, 1, "B")
            await producer.send_batch(["B"], None, [4], [None], terminated=True)
            with pytest.raises(BadInput):
                await producer.send("A", 0, None, "B")
        async with AsyncClient(service.url) as client:
            return await client.value(name, "A", "mc"), (await client.values(name))["state"]

    assert asyncio.run(run()) == (3, ["A", "B"])


def test_a_whole_table_goes_straight_into_a_data_frame(service, client, name):
    states = np.arange(100_050)
    with Producer(name, service.broker_url) as producer:
        producer.send_batch(states, None, states, states, terminated=True)
    table = client.values(name, learners=["mc", "td0"])
    assert list(pandas.DataFrame(table).columns) == ["state", "value", "visits", "mc", "td0"]
    assert polars.DataFrame(table)["mc"].to_list() == states.tolist()


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from tdstream import Client, Producer", {"numba", "scipy", "polars", "fastapi"}),
        ("import tdstream_service.cli.app, tdstream.client", {"numpy", "pydantic"}),
    ],
)
def test_a_program_loads_no_heavy_library_that_it_does_not_use(code, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())


def test_the_value_right_after_a_change_is_the_new_one_and_an_export_keeps_it(
    service, client, name, tmp_path
):
    for mean in (0, 10):
        with Producer(name, service.broker_url) as producer:
            rewards = np.random.default_rng(mean).normal(mean, 1, 5000)
            producer.send_batch(["A"] * 5000, None, rewards, None, terminated=True)
        assert client.value(name, "A") == pytest.approx(mean, abs=0.2)
    export(name, tmp_path / "steps.parquet", url=service.url)
    feed(f"{name}-again", tmp_path / "steps.parquet", url=service.url)
    again = client.values(f"{name}-again")
    assert again == {column: pytest.approx(cells) for column, cells in client.values(name).items()}
