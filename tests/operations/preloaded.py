"""Imported once by the process that warm.py forks from."""

import gc

import tdstream_service.cli.app
import tdstream_service.server  # noqa: F401
import tests.operations.warm  # noqa: F401
from tdstream_service.evaluator import Evaluator, compile_kernels
from tests.operations.traffic import LEARNERS, walk

compile_kernels()
with Evaluator(learners=LEARNERS) as evaluator:
    evaluator.send_batch(*walk(0, 0, 100))
    evaluator.values()
gc.freeze()
