import shutil

import numpy as np

from tdstream import Client, Producer
from tests.operations.bare import count
from tests.operations.traffic import Agents, gap, replayed, rewards_by_agent, settled, walk
from tests.operations.warm import WarmService, tdstream
from tests.programs import eventually


def test_a_restore_under_running_producers_lacks_only_the_steps_since_the_backup(queued, tmp_path, caplog):
    client, copy = queued.client, tmp_path / "copy"
    with Agents("lake", queued.broker_url) as agents:
        eventually(lambda: count(client, "lake") > 3000)
        before = count(client, "lake")
        status, output = tdstream("backup", copy, "--data", queued.data)
        backed_up = int(output.split()[1].replace(",", ""))
        assert status == 0 and before <= backed_up <= count(client, "lake")
        eventually(lambda: count(client, "lake") > backed_up + 3000)
        queued.kill()
        shutil.rmtree(queued.data)
        copy.rename(queued.data)
        queued.start()
    kept = 0
    for agent, rewards in enumerate(rewards_by_agent(client, "lake", 3)):
        sent = walk(agent, 0, agents.sent[agent])[2]
        gap_at = np.argmax(rewards != sent[: len(rewards)])
        assert np.array_equal(rewards[gap_at:], sent[gap_at - len(rewards) :])
        kept += gap_at
    assert kept == backed_up
    assert "deleted or restored" in caplog.text and "deleted or restored" in str(
        client.stream("lake")["problems"]
    )
    table = settled(client, "lake")
    queued.stop()
    assert gap(table, replayed(queued.data / "lake")) < 1e-9
    queued.start()


def test_a_trimmed_stream_moves_to_a_running_service_with_all_that_it_learned(queued, tmp_path):
    with WarmService(tmp_path / "data") as old, Client(old.url) as client:
        client.configure("moving", keep=2**20)
        with Producer("moving", old.broker_url) as producer:
            producer.send_batch(*walk(0, 0, 300_000))
        eventually(lambda: client.stream("moving")["journal_start"])
        assert tdstream("backup", tmp_path / "copy", "--data", old.data, "--stream", "moving")[0] == 0
        (tmp_path / "copy/moving").rename(queued.data / "moving")
        assert gap(settled(queued.client, "moving"), settled(client, "moving")) < 1e-9


def test_a_backup_refuses_to_overwrite_or_to_copy_nothing(queued, tmp_path):
    queued.client.configure("some")
    for arguments, message in [
        ([tmp_path, "--data", queued.data], "exists already"),
        ([tmp_path / "copy", "--data", tmp_path], "there are no streams"),
        ([tmp_path / "copy", "--data", queued.data, "--stream", "other"], "there is no other"),
    ]:
        status, output = tdstream("backup", *arguments)
        assert status == 1 and message in output
    assert not list(tmp_path.iterdir())
