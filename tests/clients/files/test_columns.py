import pytest

from tdstream import BadInput
from tdstream.files.columns import map_columns


def roles(header, **chosen):
    columns = map_columns(header.split(","), chosen)
    return {role: columns.name(role) for role in columns.places}


@pytest.mark.parametrize(
    "header",
    ["Observations,REWARDS,Next Observations", "s_t,r_t,s_t+1", "s,r,s'", "currentState, reward ,new-state"],
)
def test_usual_names_are_known_whatever_their_case_spacing_or_plural(header):
    assert roles(header) == dict(
        zip(["state", "reward", "next_state"], map(str.strip, header.split(",")), strict=True)
    )


@pytest.mark.parametrize(
    "header",
    [
        "Case ID,Step,Activity",
        "case:concept:name,time:timestamp,concept:name",
        "user_id,ts,action",
        "session,date,step",
        "session,time,page,user_id,agent",
    ],
)
def test_an_event_log_is_known_by_the_names_of_its_trade(header):
    assert roles(header) == dict(zip(["episode", "time", "state"], header.split(","), strict=False))


def test_two_columns_for_one_role_need_a_choice():
    with pytest.raises(BadInput, match="'state', 'obs' could each be the state; choose with --column state="):
        roles("state,obs,reward,done")
    assert roles("state,obs,reward,done", state="OBS")["state"] == "obs"


def test_a_role_can_be_left_out():
    assert "next_state" not in roles("episode,state,next_state", next_state="")


@pytest.mark.parametrize(
    ("header", "chosen", "message"),
    [
        ("state,points,next_state", {}, "no column for reward among 'state', 'points', 'next_state'"),
        ("state,reward,to", {}, "no column for next_state or session or terminated"),
        ("state,reward,done", {"state": "cell"}, "no column has that name"),
        ("state,reward,done", {"colour": "state"}, "'colour' is not a role"),
    ],
)
def test_a_role_that_cannot_be_filled_is_named(header, chosen, message):
    with pytest.raises(BadInput, match=message):
        roles(header, **chosen)
