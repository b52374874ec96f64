import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from tdstream import Producer
from tdstream.outbox import Undelivered
from tests.operations.bare import count
from tests.operations.traffic import Agents, walk
from tests.operations.wire import Wire
from tests.programs import Mosquitto, eventually, free_port

pytestmark = pytest.mark.broker


def run(script, *arguments):
    prelude = "import sys\nfrom tdstream import Producer\nstream, broker = sys.argv[1:]\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_producers_that_start_before_the_broker_and_the_service_carry_on_by_themselves(queued, name):
    queued.stop()
    queued.mosquitto.kill()
    with Agents(name, queued.broker_url) as agents:
        eventually(lambda: min(agents.sent) > 500)
        queued.mosquitto.start()
        queued.start()
    agents.check(queued.client)


def test_a_producer_with_no_broker_says_how_many_steps_have_no_receipt():
    producer = Producer("lake", f"mqtt://127.0.0.1:{free_port()}", timeout=0.3)
    producer.send_batch(*walk(0, 0, 1234))
    with pytest.raises(Undelivered, match="1,234 steps have no receipt: can't reach the broker at") as raised:
        producer.close()
    assert raised.value.steps == 1234


def test_a_producer_names_the_size_of_a_frame_that_the_broker_drops(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nmessage_size_limit 2000") as broker:
        producer = Producer("lake", broker.url, timeout=1)
        producer.send_batch(*walk(0, 0, 1000))
        with pytest.raises(Undelivered, match=r"1,000 steps have no receipt.*frame_bytes") as raised:
            producer.close()
    assert int(re.search(r"of ([\d,]+) bytes", str(raised.value))[1].replace(",", "")) > 2000


def test_a_producer_stops_resending_before_the_service_may_forget_it(queued, name, monkeypatch):
    with Wire(queued.broker_url) as wire, Producer(name, wire.url) as producer:
        producer.send_batch(*walk(0, 0, 10))
        producer.flush()
        wire.deaf = True
        producer.send_batch(*walk(0, 10, 30))
        eventually(lambda: count(queued.client, name) == 30)
        with monkeypatch.context() as patch, pytest.raises(Undelivered, match=r"20 steps .* given up"):
            patch.setattr("tdstream.outbox._RESEND_FOR", 0)
            producer.flush()
        wire.cut()
        wire.deaf = False
        producer.send_batch(*walk(0, 30, 35))
    assert count(queued.client, name) == 35


def test_a_program_that_never_closes_its_producers_delivers_or_says_that_it_did_not(queued, name):
    script = f"""
        delivering, lost = Producer(stream, broker), Producer(stream, "127.0.0.1:{free_port()}", timeout=0.3)
        for step in range(5000):
            delivering.send(step, None, 1.0, step + 1)
            lost.send(step, None, 1.0, step + 1)
    """
    assert "5,000 steps have no receipt" in run(script, name, queued.broker_url).stderr
    assert count(queued.client, name) == 5000


def test_forked_children_send_their_own_steps_and_never_their_parents(queued, name):
    script = """
        import multiprocessing, os
        producer = Producer(stream, broker)

        def send(who):
            for step in range(1000):
                producer.send(who, None, 1.0, terminated=True)

        send("parent")
        if os.fork() == 0:
            send("os.fork")
            sys.exit()
        send("parent")
        child = multiprocessing.get_context("fork").Process(target=send, args=["multiprocessing"])
        child.start()
        send("parent")
        os.wait()
        child.join()
    """
    finished = run(script, name, queued.broker_url)
    assert finished.returncode == 0, finished.stderr
    table = queued.client.values(name)
    visits = dict(zip(table["state"], table["visits"], strict=True))
    assert visits == {"parent": 3000, "os.fork": 1000, "multiprocessing": 1000}


def test_a_producer_imports_nothing_in_the_background_that_a_fork_could_leave_half_made(queued, name):
    script = """
        import threading

        def watch(event, arguments):
            if event == "import" and threading.current_thread() is not threading.main_thread():
                print(arguments[0])

        sys.addaudithook(watch)
        with Producer(stream, broker) as producer:
            for step in range(10_000):
                producer.send((step, "a"), None, 1.0, (step + 1, "a"))
    """
    assert run(script, name, queued.broker_url).stdout == ""
    assert count(queued.client, name) == 10_000


def test_a_producer_holds_a_bounded_backlog_and_then_makes_its_caller_wait():
    producer = Producer("lake", f"mqtt://127.0.0.1:{free_port()}", timeout=0.1)
    rewards, states = np.random.default_rng(0).random(100_000), np.zeros(100_000, int)
    with pytest.raises(Undelivered) as raised, producer:
        for _ in range(100):
            producer.send_batch(states, None, rewards, states)
    assert 8 * raised.value.steps < 17 * 2**20
