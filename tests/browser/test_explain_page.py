"""The page of `explain --html`, in Chromium."""

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from small_models import needs_test_device, parse

import offramp

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\"><!--<script>&lt;"


@pytest.fixture
def page(browser, tmp_path):
    graph = offramp.Graph()
    value = graph.add_input(HOSTILE, "float32", (4, 4))
    for i in range(500):
        graph.add_node("Tanh", [value], [f"a{i}"], name=f"block{i}/left")
        graph.add_node("Sin", [value], [f"b{i}"], name=f"block{i}/right")
        graph.add_node("Mul", [f"a{i}", f"b{i}"], [f"c{i}"], name=f"block{i}/gate")
        value = graph.add_node("Add", [f"c{i}", value], [f"d{i}"], name=f"block{i}/sum")
    graph.add_output(graph.add_node("Det", [value], ["y"], name=HOSTILE + "!"))
    model = offramp.load(graph, "test", "allow", options={"test.refuse": "block400/gate,Det"})
    (tmp_path / "page.html").write_text(model.explain().to_html())
    browser.get((tmp_path / "page.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []


def text_of(page, selector):
    return page.find_element(By.CSS_SELECTOR, selector).text


def is_in_view(page, selector):
    script = "const y = document.querySelector(arguments[0]).getBoundingClientRect().top;"
    return page.execute_script(script + "return y > 0 && y < innerHeight", selector)


@needs_test_device
def test_two_thousand_nodes_are_drawn_by_device_and_can_be_searched(page):
    assert page.execute_script("return document.querySelectorAll('.node').length") == 2002
    assert text_of(page, "#legend").split("\n") == ["test: 1999", "cpu: 1", "slow evaluator: 1"]
    search = page.find_element(By.ID, "search")
    search.send_keys("told to refuse")
    assert text_of(page, "#count") == "1 of 2"
    assert "block400/gate\nRuns on cpu" in text_of(page, "#details")
    assert "test declined it" in text_of(page, "#details")
    assert is_in_view(page, ".selected")
    fills = [
        page.find_element(By.CSS_SELECTOR, f"{node} rect").get_attribute("fill")
        for node in (".selected", ".selected + .node")
    ]
    assert fills[0] != fills[1]

    search.send_keys(Keys.ENTER)
    assert HOSTILE + "!" in text_of(page, "#details")
    assert HOSTILE in text_of(page, "#summary")
    assert page.title == "Offramp: what runs where"
    assert not page.find_elements(By.TAG_NAME, "img")
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


KINDS = parse("""g (float[1, 3, 4, 4] x, int64 n) => (float[1, 2] y)
    <float[2, 3, 1, 1] w = {1, 2, 3, 4, 5, 6}, bool yes = {1}> {
    conv = Conv(x, w)
    relu = Relu(conv)
    det = Det(relu)
    looped = Loop(n, yes, det)
    <body = b (int64 i, bool c, float[1, 2] s) => (bool d, float[1, 2] t) {
        d = Identity(c)
        t = Cos(s)
    }>
    y = Identity(looped)
}""")


def test_fused_groups_are_one_box_and_free_is_not_slow(browser, tmp_path):
    model = offramp.load(KINDS, "cpu")
    profile = model.profile({"x": np.ones((1, 3, 4, 4), np.float32), "n": 3}, 1)
    (tmp_path / "page.html").write_text(model.explain().to_html(profile))
    browser.get((tmp_path / "page.html").as_uri())
    legend = text_of(browser, "#legend").split("\n")
    assert sorted(legend) == ["control flow: 1", "cpu: 2", "free: 1", "slow evaluator: 1"]
    browser.find_element(By.ID, "search").send_keys("relu")
    assert text_of(browser, ".selected").split("\n")[:3] == ["Conv + Relu", "conv", "[1, 2, 4, 4]"]
    assert "% of all steps" in text_of(browser, "#details")
    box = browser.find_element(By.CSS_SELECTOR, ".selected rect")
    assert box.get_attribute("fill").startswith("hsl")
    browser.find_element(By.ID, "by-time").click()
    assert box.get_attribute("fill").startswith("#")
    assert browser.get_log("browser") == []
