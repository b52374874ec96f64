import csv
import re
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tdstream import Client
from tdstream.simulate import Simulation, make_world
from tdstream_service.server import Server
from tests.browser import chromium
from tests.programs import eventually, free_port

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=1+1"
NUMBER = re.compile(r"\d")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab, in which a script error, a dialog, a breach of the page's policy or an outside request fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    yield page
    page.close()
    assert not faults


@contextmanager
def agents(service, client, stream):
    world = make_world("gridworld")
    with Simulation(world, stream, client, agents=2, seed=0, broker=service.broker_url) as run:
        run.advance(2000)
        thread = threading.Thread(target=run.run, kwargs={"rate": 200})
        thread.start()
        try:
            yield
        finally:
            run.stop.set()
            thread.join()


def drawn(page, chart, name):
    """The points of a chart's line."""
    script = "(chart, name) => chart.data?.find((line) => line.name === name)?.y.filter(Number.isFinite)"
    return page.locator(chart).evaluate(script, name) or []


def test_a_person_watches_agents_picks_states_and_changes_the_learners(page, service, client, name):
    with agents(service, client, name):
        page.goto(f"{service.url}/#stream={name}")
        expect(page.locator("#streams [aria-current] .flowing")).to_contain_text("/s")
        for live in page.locator("#legend [data-learner=td0] b"), page.locator("#counts dd").nth(1):
            expect(live).to_have_text(NUMBER)
            expect(live).not_to_have_text(live.inner_text())
        expect(page.locator("#legend .held")).to_contain_text("held")
        expect(page.locator("#errors h2")).to_have_text("Distance from the exact values")
        assert eventually(lambda: drawn(page, "#race-chart", "episode ends"))

        page.locator("tr[data-state='[0,3]'] button").press("Enter")
        expect(page.locator("#picked")).to_have_text("[0,3]")
        expect(page.locator("#legend .exact b")).to_have_text("−22.00")
        expect(page.locator("tr.actions li")).to_have_count(4)
        expect(page.locator("tr.picked")).to_contain_text("±")

        cells = page.locator("#map-chart .nsewdrag")
        box = cells.bounding_box()
        cells.click(position={"x": box["width"] * 3 / 8, "y": box["height"] / 8}, force=True)
        expect(page.locator("#picked")).to_have_text("[0,1]")

    page.get_by_label("Step size").fill("7")
    page.get_by_role("button", name="Add learner").click()
    expect(page.locator("#settings .refusal")).to_contain_text("alpha")
    page.get_by_label("Step size").fill("0.1")
    page.get_by_role("button", name="Add learner").click()
    expect(page.locator("#learners li", has_text="nstep")).to_contain_text("up to date")
    assert client.stream(name)["learners"]["nstep"]["alpha"] == 0.1

    page.reload()
    expect(page.locator("#picked")).to_have_text("[0,1]")
    assert eventually(lambda: len(drawn(page, "#race-chart", "nstep")) > 30)

    page.get_by_label("Discount").fill("0.5")
    page.get_by_role("button", name="Change γ").click()
    expect(page.locator("#errors h2")).to_have_text("TD error")
    expect(page.locator("#legend .exact")).to_have_count(0)
    assert min(eventually(lambda: drawn(page, "#race-chart", "mc"))) >= -2


def test_states_stay_text_and_can_be_searched_sorted_paged_and_downloaded(page, service, client, name):
    steps = [{"state": f"s{k}", "reward": k, "terminated": True} for k in range(40)]
    odd = [
        {"state": state, "action": MARKUP, "reward": -1, "terminated": True} for state in (MARKUP, FORMULA)
    ]
    client.post(name, steps + odd)
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{service.url}/#stream={name}")
    states = page.locator("tr.state code")
    page.locator("[data-sort=mc]").click()
    expect(states.first).to_have_text("s39")
    page.get_by_role("button", name="Next").click()
    expect(states.first).to_have_text("s23")
    expect(page.locator("#shown")).to_have_text("17–32 of 42 states")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert {row["state"]: row["mc"] for row in rows if row["state"][0] != "s"} == {
        MARKUP: "-1.0",
        f"'{FORMULA}": "-1.0",
    }
    assert len(rows) == 42

    page.get_by_label("Search states").fill("<img")
    expect(states).to_have_text([MARKUP])
    states.click()
    expect(page.locator("#picked")).to_have_text(MARKUP)
    expect(page.locator("tr.actions code")).to_have_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator("#map")).to_be_hidden()
    eventually(lambda: page.evaluate("document.documentElement.scrollWidth") == 375)


def test_the_page_asks_for_the_token_shows_how_to_begin_and_outlives_a_restart(page, tmp_path):
    options = {"http_port": free_port(), "mqtt_port": 0, "token": "open-sesame"}
    with Server(tmp_path, **options) as server, Client(server.url, "open-sesame") as client:
        assert "script-src 'self';" in page.goto(server.url).headers["content-security-policy"]
        for token in "wrong", "open-sesame":
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#sign-in .refusal")).to_contain_text("not this service's token")
        expect(page.locator("#welcome")).to_be_visible()
        expect(page.locator("#welcome pre").first).to_contain_text(f"curl {server.url}/v1/streams/first/")
        client.post("first", [{"state": "A", "reward": 1, "next_state": "B"}])
        expect(page.locator("#notices")).to_contain_text("mc is waiting for an episode to finish")
    expect(page.locator("#connection")).to_have_text("reconnecting")

    with Server(tmp_path, **options) as server, Client(server.url, "open-sesame") as client:
        client.post("first", [{"state": "B", "reward": 1, "terminated": True}])
        expect(page.locator("#connection")).to_have_text("live")
        expect(page.locator("#legend [data-learner=mc] b")).to_have_text("1.990")

        page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
        page.wait_for_timeout(500)
        sent = []
        page.on("request", lambda request: sent.append(request.url))
        page.wait_for_timeout(1500)
        assert not sent


def test_the_page_says_how_far_back_the_values_reach_after_a_change(page, service, client, name):
    for reward, states in (0, "AB"), (5, "A"):
        steps = [
            {"state": s, "reward": reward + k % 2, "terminated": True} for k in range(2000) for s in states
        ]
        client.post(name, steps)
        eventually(lambda: not client.query(name, [])["behind"])
    reach = eventually(lambda: (window := client.stream(name)["window"])["changed"] and window)
    page.goto(f"{service.url}/#stream={name}")
    expect(page.locator("#reach")).to_contain_text(f"reach back {reach['transitions']:,} transitions")
    expect(page.locator("tr[data-state=B]")).to_contain_text("old")
