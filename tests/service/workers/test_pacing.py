import math
import time
from contextlib import closing
from functools import partial

import numpy as np

from tdstream_schemas.settings import BatchTDSettings
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.steps import Steps
from tdstream_service.learners.tally import Tally
from tdstream_service.storage.checkpoints import Checkpoints
from tdstream_service.storage.journal import Journal
from tdstream_service.workers.agenda import Agenda
from tdstream_service.workers.backpressure import LAG
from tdstream_service.workers.follower import Follower
from tdstream_service.workers.keeper import Keeper


def test_a_follower_goes_first_only_while_a_query_waits_and_it_is_nearly_there():
    agenda, follower = Agenda(), Follower("visits", Tally, "", 0)
    assert not agenda.is_urgent(follower) and not agenda.wanted_lately
    agenda.want(follower, 10 * LAG)
    assert not agenda.is_urgent(follower) and agenda.wanted_lately
    follower.cursor = 9 * LAG
    assert agenda.is_urgent(follower)
    follower.cursor = 10 * LAG
    assert not agenda.is_urgent(follower)


def test_a_large_checkpoint_is_put_off_while_steps_pour_in_but_not_once_they_stop(tmp_path):
    follower = Follower("batch", partial(BatchTD, BatchTDSettings(), 0.9), "", 0)
    ids, zeros = np.arange(10**6, dtype=np.int32), np.zeros(10**6, np.int32)
    follower.fold.learn(
        Steps(ids % 1000, zeros, np.ones(10**6), ids // 1000, zeros, zeros.astype(np.uint8), 1000, 1)
    )
    Journal.new(tmp_path / "journal")
    with closing(Journal(tmp_path / "journal")) as journal:
        checkpoints = Checkpoints(tmp_path / "values", journal)
        pouring = Keeper(checkpoints, list, lambda: math.inf).due_at(follower) - time.monotonic()
        quiet = Keeper(checkpoints, list, lambda: 0).due_at(follower) - time.monotonic()
    assert quiet <= 2 < 5 < pouring <= 60
