"""Simulated agents, each a real client of the service."""

from tdstream.simulate.scores import Score, scores
from tdstream.simulate.simulation import Simulation
from tdstream.simulate.worlds import make_world

__all__ = ["Score", "Simulation", "make_world", "scores"]
