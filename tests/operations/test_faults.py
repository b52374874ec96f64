import sys

import pytest

from tests.operations.havoc import KILLS, survive


@pytest.mark.broker
@pytest.mark.skipif(sys.platform != "linux", reason="it finds open transactions in /proc/locks")
@pytest.mark.parametrize("embedded", [False, True], ids=["mosquitto", "embedded"])
def test_after_kills_and_dropped_connections_every_step_counts_once_and_values_match_a_replay(
    tmp_path, embedded
):
    outcome = survive(tmp_path, embedded, kills=len(KILLS), seed=1)
    assert outcome.faults.keys() == {*KILLS, "dropped connections"}
    assert outcome.gap < 1e-9
