"""The HTML page, in a real browser."""
# ruff: noqa: F811

import shutil
from pathlib import Path

import pytest

import rewrite
from tests.support.seeing import (  # noqa: F401
    EXAMPLES,
    HOSTILE,
    STAGED,
    TWO_STAGES,
    cli,
    hostile_graph,
)

NEGATION = "dialect plain\nrule twice: neg(neg(x)) => x\n"
APPLY = "apply", "r.rule", "in.graph", "-o", "out", "--html", "page.html"
DIFF = "diff", "a.graph", "b.graph", "--html", "page.html"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def opened(browser):
    """Opens page.html. It may ask for nothing else, and nothing in it may fail or be blocked."""
    tab, trouble = browser.new_page(viewport={"width": 1400, "height": 900}), []
    tab.set_default_timeout(90_000)
    tab.on("pageerror", lambda error: trouble.append(str(error)))
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("request", lambda asked: "/page.html" in asked.url or trouble.append(asked.url))

    def open_page():
        tab.goto(Path("page.html").resolve().as_uri())
        return tab

    yield open_page
    tab.close()
    assert trouble == []


def labels(tab, style, column=None):
    scope = tab if column is None else tab.locator(".column").nth(column)
    return sorted(scope.locator(f".node.{style} > text:first-of-type").all_text_contents())


def test_a_run_has_a_step_for_each_rule(cli, opened):
    cli("apply", "ps.async", EXAMPLES / "recommender", "-o", "out", "--html", "page.html")
    tab = opened()
    assert "\u2212 sgd" in labels(tab, "removed", 0)
    tab.get_by_role("button", name="pull_sparse").click()
    assert labels(tab, "removed") == labels(tab, "removed", 0) == ["\u2212 lookup_table"] * 4
    assert labels(tab, "added") == labels(tab, "added", 1) == ["+ distributed_lookup_table"] * 2
    tab.locator(".node.added").first.click()
    assert "distributed_lookup_table(Ids: " in tab.locator("#details").inner_text()
    spots = tab.locator(".node").evaluate_all("all => all.map(n => n.getBoundingClientRect())")
    for index, one in enumerate(spots):
        assert one["width"] > 10
        for other in spots[:index]:
            apart = [("left", "right"), ("top", "bottom")]
            assert any(one[low] > other[high] or other[low] > one[high] for low, high in apart)


def chain(count, odd):
    ops = [f"{odd.get(i, 'f')}(v{i}, n={i}) -> (v{i + 1})" for i in range(count)]
    return "\n".join(["input v0", *ops])


def test_ten_thousand_ops_are_folded_and_can_be_opened_and_searched(cli, opened):
    cli(*DIFF, a_graph=chain(10_000, {}), b_graph=chain(10_000, {5000: "g"}))
    tab = opened()
    assert labels(tab, "added") == ["+ g"]
    assert labels(tab, "fold", 0) == labels(tab, "fold", 1) == ["4,998 ops", "4,999 ops"]
    tab.locator(".node.fold").first.click()
    assert labels(tab, "fold", 0) == labels(tab, "fold", 1) == ["4,969 ops", "4,998 ops"]
    tab.get_by_role("button", name="Fold again").click()
    assert tab.locator(".node").count() == 10
    tab.get_by_role("searchbox").fill("n=9000)")
    tab.keyboard.press("Enter")
    assert tab.locator("#details").inner_text().startswith("f(v9000, n=9000)")
    assert tab.locator(".node.chosen").count() == 2


def test_many_changes_are_dealt_out_to_sheets(cli, opened):
    cli(*DIFF, a_graph=chain(200, {}), b_graph=chain(200, dict.fromkeys(range(0, 200, 4), "g")))
    tab = opened()
    assert tab.locator("#sheet").inner_text() == "sheet 1 of 2"
    first = len(labels(tab, "added"))
    assert f"{50 - first} marked, on other sheets" in tab.locator("svg").text_content()
    tab.get_by_role("button", name="Later changes").click()
    assert first + len(labels(tab, "added")) == 50


def test_programs_that_are_the_same_or_empty(cli, opened):
    cli(*DIFF, a_graph=chain(5, {}), b_graph=chain(5, {}))
    assert labels(opened(), "fold") == ["5 ops", "5 ops"]
    cli(*DIFF, a_graph="output", b_graph="f() -> (y)")
    assert labels(opened(), "added") == ["+ f", "+ y"]


def test_parts_stand_side_by_side_with_their_transfers(cli, opened):
    cli(*APPLY, r_rule=TWO_STAGES, in_graph=STAGED)
    tab = opened()
    assert tab.locator("text.title").all_text_contents() == ["first", "second"]
    assert labels(tab, "transfer") == ["\u21c4 receive", "\u21c4 send"]
    send, receive = (node.bounding_box() for node in tab.locator(".node.transfer").all())
    line = tab.locator(".wire.transfer").evaluate("line => line.getBoundingClientRect()")
    assert line["left"] == pytest.approx(send["x"] + send["width"], abs=4)
    assert line["right"] == pytest.approx(receive["x"], abs=4)
    tab.locator(".node.transfer").first.click()
    assert "sends b to second" in tab.locator("#details").inner_text()


def test_hostile_names_stay_text(cli, opened):
    name = "<img src=x onerror=alert(1)>.graph"
    Path(name).write_text(hostile_graph())
    cli("apply", "r.rule", name, "-o", "out.graph", "--html", "page.html", r_rule=NEGATION)
    tab = opened()
    assert tab.locator("h1").inner_text() == f"r.rule on {name}"
    tab.get_by_role("searchbox").fill("input")
    tab.keyboard.press("Enter")
    assert "</script><img src=x" in tab.locator("#details").inner_text()
    assert HOSTILE[0][:12] in tab.locator("svg").text_content()
    assert tab.locator("img").count() == 0
    assert tab.evaluate("window.hacked") is None


def test_a_result_draws_itself_in_a_notebook(cli, opened):
    Path("in.graph").write_text(hostile_graph())
    result = rewrite.parse("dialect plain\nrule r: neg(neg(x)) => abs(x)").apply("in.graph")
    Path("page.html").write_text(result._repr_html_(), "utf-8")
    tab = opened()
    frame = tab.frame_locator("iframe")
    frame.locator(".node.added").wait_for()
    assert labels(frame, "added") == ["+ abs"]
    assert tab.locator("img").count() == frame.locator("img").count() == 0


def heading(tab):
    return tab.locator("#heading").inner_text()


def recommender(cli):
    cli("apply", "ps.async", EXAMPLES / "recommender", "-o", "out", "--html", "page.html")


def test_a_step_shows_the_text_of_its_rule(cli, opened):
    recommender(cli)
    tab = opened()
    assert tab.locator("#rules").is_hidden()
    tab.get_by_role("button", name="pull_sparse").click()
    text = tab.locator("#rules").inner_text()
    assert "sparse.rule:" in text
    assert "rule pull_sparse {\n  match    lookup(" in text
    assert "pattern lookup = lookup_table | lookup_table_v2" in text
    assert str(EXAMPLES.parent / "rules") not in Path("page.html").read_text()


def test_back_reload_and_links_keep_the_view(cli, opened):
    recommender(cli)
    tab = opened()
    tab.get_by_role("button", name="pull_sparse").click()
    tab.locator(".node.added").last.click()
    link, details = tab.url, tab.locator("#details").inner_text()
    tab.get_by_role("button", name="push_sparse").click()
    for go in (tab.go_back, tab.reload):
        go()
        assert (heading(tab), tab.url) == ("pull_sparse", link)
        assert tab.locator("#details").inner_text() == details
        assert tab.locator(".node.chosen").count() == 1
    tab.go_back()
    assert tab.locator("#details").is_hidden()
    tab.go_back()
    assert heading(tab) == "main"
    for fragment, title in [("title=push_sparse", "push_sparse"), ("view=x&sheet=9&op=%", "main")]:
        tab.goto(f"{link.partition('#')[0]}#{fragment}")
        assert heading(tab) == title


def test_the_sheet_is_in_the_url(cli, opened):
    cli(*DIFF, a_graph=chain(200, {}), b_graph=chain(200, dict.fromkeys(range(0, 200, 4), "g")))
    tab = opened()
    tab.keyboard.press("]")
    tab.reload()
    assert tab.locator("#sheet").inner_text() == "sheet 2 of 2"
    tab.go_back()
    assert tab.locator("#sheet").inner_text() == "sheet 1 of 2"


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_zoom_and_pan_work_as_on_a_map(cli, opened):
    cli(*DIFF, a_graph=chain(80, {}), b_graph=chain(80, dict.fromkeys(range(0, 80, 4), "g")))
    tab = opened()
    node = tab.locator(".node.added").nth(1)
    (x, y), width = middle(node), node.bounding_box()["width"]
    tab.mouse.move(x, y)
    tab.mouse.wheel(0, -200)
    tab.wait_for_timeout(200)
    assert node.bounding_box()["width"] > 1.3 * width
    assert middle(node) == pytest.approx((x, y), abs=2)
    tab.mouse.down()
    tab.mouse.move(x - 100, y + 50, steps=4)
    tab.mouse.up()
    assert middle(node) == pytest.approx((x - 100, y + 50), abs=2)
    assert tab.locator("#details").is_hidden()
    tab.keyboard.press("ArrowLeft")
    assert middle(node) == pytest.approx((x - 20, y + 50), abs=2)
    frame = tab.locator("#canvas").bounding_box()
    assert tab.locator("svg").bounding_box()["height"] > frame["height"]
    for fit in (lambda: tab.keyboard.press("0"), tab.get_by_role("button", name="Fit").click):
        tab.keyboard.press("+")
        fit()
        whole = tab.locator("svg").bounding_box()
        assert frame["y"] <= whole["y"] < frame["y"] + 20
        assert frame["height"] - 40 < whole["height"] <= frame["height"]


def test_search_goes_through_its_hits_in_program_order(cli, opened):
    before, after = chain(40, {3: "old", 30: "old"}), chain(40, {12: "olden"})
    cli(*DIFF, a_graph=before, b_graph=after)
    tab = opened()
    tab.keyboard.press("/")
    tab.keyboard.type("old")
    found = []
    for key in ("Enter", "Enter", "Enter", "Shift+Enter"):
        tab.keyboard.press(key)
        found.append(tab.locator("#details").inner_text().partition(",")[0])
    assert found == ["old(v3", "olden(v12", "old(v30", "olden(v12"]


def test_a_result_that_fails_verifying_gets_its_page(cli, opened):
    words = "apply", "r.rule", EXAMPLES / "mlp.onnx", "-o", "out.onnx", "--html", "page.html"
    cli(*words, "--verify", status=1, r_rule="dialect onnx\nrule wrong: Add(a, b) => Sub(a, b)")
    assert "The result differs" in opened().locator("#notes").inner_text()
    Path("page.html").unlink()
    cli(*APPLY, "--verify", status=2, r_rule=NEGATION, in_graph="neg(x) -> (a)\nneg(a) -> (b)")
    assert labels(opened(), "removed") == ["\u2212 neg"] * 2
