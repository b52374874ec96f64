"""What the Gymnasium wrapper adds to a step, and how `simulate` compares with `send_batch`.

    python -m benchmarks.simulated

Both run against a service in its own process, through Mosquitto.
"""

import statistics
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

from tdstream import Client, Producer
from tdstream.gym import Publish
from tdstream.simulate import Simulation, make_world
from tdstream.simulate.scores import caught_up
from tdstream.tasks import make_task
from tests.programs import Mosquitto, Service

TASK, STEPS, GYM_STEPS, REPEATS = "random-mdp-10000", 4_000_000, 30_000, 3
ENVIRONMENTS = {"FrozenLake-v1": {}, "CartPole-v1": {"bins": 6, "low": -2.4, "high": 2.4}}


def step_cost(env):
    """CPU microseconds a step, on all of this process's threads, until the steps are delivered."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=GYM_STEPS).tolist()
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    env.close()
    return 1e6 * (time.process_time() - began) / GYM_STEPS


def learned_rate(client, stream, send):
    began = time.perf_counter()
    send()
    assert caught_up(client, stream)["transitions"] == STEPS
    rate = STEPS / (time.perf_counter() - began)
    client.delete(stream)
    return rate


def send_batch_rate(client, broker, stream):
    task = make_task(TASK)
    batch = task.sample(STEPS, seed=0)
    with Producer(stream, broker, gamma=task.gamma) as producer:

        def send():
            producer.send_batch(batch.state.codes, batch.action.codes, batch.reward, batch.next_state.codes)
            producer.flush()

        return learned_rate(client, stream, send)


def simulate_rate(client, broker, stream):
    with Simulation(make_world(TASK), stream, client, seed=0, broker=broker) as run:
        return learned_rate(client, stream, lambda: run.run(STEPS))


def spread(values, digits=1):
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "mosquitto")) as broker,
        Service(Path(folder, "data"), broker.url) as service,
        Client(service.url) as client,
    ):
        for name, options in ENVIRONMENTS.items():
            bare, added = [], []
            for _ in range(REPEATS):
                bare.append(step_cost(gymnasium.make(name)))
                added.append(
                    step_cost(Publish(gymnasium.make(name), name, broker=broker.url, **options)) - bare[-1]
                )
            print(f"{name}: a step takes {spread(bare)} µs, and Publish adds {spread(added)} µs")
        batched, simulated = np.transpose(
            [
                [
                    rate(client, broker.url, f"{rate.__name__}-{repeat}")
                    for rate in (send_batch_rate, simulate_rate)
                ]
                for repeat in range(REPEATS)
            ]
        )
        print(
            f"{TASK}, million steps/s: send_batch {spread(batched / 1e6, 2)}, simulate {spread(simulated / 1e6, 2)}"
        )
        print(f"simulate ÷ send_batch: {spread(simulated / batched, 2)}")


if __name__ == "__main__":
    main()
