from benchmarks.coverage import disagrees
from benchmarks.steady_streams import steady_streams

STREAMS = steady_streams()


def found(name, seed):
    return disagrees(STREAMS[name].draw(20_000, seed), STREAMS[name].gamma, looks=8)


def test_states_that_look_alike_are_caught():
    assert all(found("aliasing", seed) for seed in range(3))


def test_markov_states_raise_no_notice():
    assert not any(found(name, seed) for name in ("random-walk", "gridworld") for seed in range(5))


def test_that_short_episodes_end_first_raises_no_notice():
    assert not any(found("100 agents in lockstep", seed) for seed in range(3))
