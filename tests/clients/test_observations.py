import numpy as np
import pytest
from gymnasium import spaces

from tdstream.observations import action_encoder, make_encoder
from tdstream_schemas.errors import BadInput

UNIT = spaces.Box(0, 1, (2,))
HALF_BOUNDED = spaces.Box(np.float32([-1, -np.inf]), np.float32([1, np.inf]))


def encoder(space, bins=None, low=None, high=None, encode=None):
    return make_encoder(space, bins, low, high, encode)


def test_discrete_observations_are_their_own_states():
    cards = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(2)])
    assert encoder(cards).state((11, False)) == "[11,0]"
    assert (
        encoder(spaces.Dict(at=spaces.Box(0, 4, (2,), np.int64))).state({"at": np.array([1, 2])})
        == '{"at":[1,2]}'
    )
    assert encoder(spaces.Text(5)).state("hall") == "hall"


def test_bins_divide_the_bounds_and_the_outer_ones_reach_on():
    state, edges = encoder(HALF_BOUNDED, bins=[2, 4], low=[None, -2], high=[None, 2])
    assert edges == [[0], [-1, 0, 1]]
    assert state(np.float32([0.5, -0.5])) == "bin[1,1]"
    assert state(np.float32([-0.5, 99])) == "bin[0,3]"


def test_given_edges_or_a_single_bin_need_no_bounds():
    assert encoder(HALF_BOUNDED, bins=[2, [0.5, 7]]).edges == [[0], [0.5, 7]]
    assert encoder(HALF_BOUNDED, bins=[2, 1]).edges == [[0], []]


def test_continuous_actions_are_left_out():
    assert action_encoder(UNIT)(np.float32([0.1, 0.2])) is None
    assert action_encoder(spaces.MultiDiscrete([3, 3]))(np.array([2, 1])) == "[2,1]"


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (UNIT, {}, "continuous.*bins=8.*encode="),
        (spaces.Tuple([spaces.Discrete(2), UNIT]), {}, "continuous"),
        (HALF_BOUNDED, {"bins": 4}, r"number 1 .* low=\[-1, -3\], high=\[1, 3\]"),
        (UNIT, {"bins": [2, 2, 2]}, "bins has 3 entries, but an observation has 2"),
        (UNIT, {"bins": 0}, "whole numbers from 1"),
        (UNIT, {"bins": 2.5}, "whole numbers from 1"),
        (UNIT, {"bins": [2, [1, 0]]}, "rising"),
        (UNIT, {"bins": 2, "low": 1, "high": 0}, "low must be below high"),
        (UNIT, {"bins": 2, "encode": str}, "not both"),
        (UNIT, {"low": 0}, "need bins="),
        (spaces.Discrete(3), {"bins": 2}, "needs Box"),
    ],
)
def test_options_that_do_not_suit_the_space_are_refused_with_the_remedy(space, options, message):
    with pytest.raises(BadInput, match=message):
        encoder(space, **options)
