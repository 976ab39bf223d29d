"""The HTML report, driven in a real browser."""

import contextlib
import math
import re
import shutil
import threading
from itertools import pairwise

import pytest

from underlay_profiling import (
    ProfileReport,
    ProfileSession,
    counter,
    load_report,
    profile_marker,
    span,
)

from .spans import record_job, work

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
PATIENCE = 180_000
HOSTILE = ["</script>", "<img src=x onerror=alert(1)>", '"><b>&amp;', "<!--", "$payload", "名前 🙂"]
LEVELS = [37, 55, 73]  # The middle of each level of the first lane, in pixels from the top.


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if executable is None:
        pytest.skip(f"needs one of {', '.join(BROWSERS)} on PATH")
    expect.set_options(timeout=PATIENCE)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=executable, args=["--disable-background-networking"], timeout=PATIENCE
        )
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. Any error, dialog or request for another file fails the test."""
    context = browser.new_context(
        viewport={"width": 1200, "height": 900}, offline=True, has_touch=True
    )
    context.set_default_timeout(PATIENCE)
    page, file, trouble = context.new_page(), tmp_path / "run.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))

    def show(report, width=1200, spoil=lambda text: text):
        page.set_viewport_size({"width": width, "height": 900})
        file.write_text(spoil(report.save(file).read_text("utf-8")), "utf-8")
        page.goto(file.as_uri())
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        return page

    yield show
    context.close()
    assert not trouble


@pytest.fixture
def steps(clock, report):
    """Four steps of 250 ms. The third has the slowest load, and its compute raises."""
    for step, load in enumerate([50, 50, 150, 50]):
        profile_marker(f"mark {step}", color="teal")
        counter("loss", [4, 2, math.nan, 0.5][step])
        with span("step", batch=step):
            with span("load"):
                clock.advance(load / 1000)
            with contextlib.suppress(ZeroDivisionError), span("compute"):
                clock.advance((250 - load) / 1000)
                1 / (step - 2)
    return report


def at(page, share, y, canvas="#lanes"):
    """Return the point that is `share` of the way across the times on show."""
    box = page.locator(canvas).bounding_box()
    return box["x"] + 160 + share * (box["width"] - 170), box["y"] + y


def pixel(page, share, y):
    script = """(canvas, [share, y]) => new Promise(done => requestAnimationFrame(() => done(
        [...canvas.getContext("2d").getImageData(160 + share * (canvas.width - 170), y, 1, 1).data]
    )))"""
    return tuple(page.locator("#lanes").evaluate(script, [share, y])[:3])


def hover(page, *where, **options):
    page.mouse.move(*at(page, *where, **options))
    return " ".join(page.locator("#tooltip").inner_text().split())


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def names(page):
    return page.locator("#tables tbody .name").all_text_contents()


def expect_range(page, text):
    expect(page.locator("#range")).to_have_text(re.compile(f"^{text}"))


def test_hovering_tells_of_spans_counters_and_markers(show, steps):
    page = show(steps)
    assert re.fullmatch(
        r"step duration 250 ms self 0 ns start 500 ms thread MainThread of main batch 2",
        hover(page, 0.6, LEVELS[0]),
    )
    assert hover(page, 0.6, LEVELS[1]).startswith(
        "load duration 150 ms self 150 ms start 500 ms inside step"
    )
    assert hover(page, 0.7, LEVELS[1]).startswith("compute ended with an exception duration 100 ms")
    assert hover(page, 0.3, 90).startswith("loss value 2 ")
    assert hover(page, 0.6, 90).startswith("loss value NaN ")
    assert hover(page, 0.25, 12, canvas="#ruler").startswith("mark 1 at 250 ms")


def test_the_wheel_zooms_around_the_pointer_and_dragging_pans(show, steps):
    page = show(steps)
    expect_range(page, "0.00 s to 1.00 s")
    page.mouse.move(*at(page, 0.8, LEVELS[0]))
    page.mouse.wheel(0, -math.log(4) / 0.003)
    expect_range(page, r"600 ms to 850 ms \(250 ms\)")
    assert hover(page, 0.1, LEVELS[0]).endswith("batch 2")
    drag(page, at(page, 0.1, LEVELS[0]), at(page, 0.9, LEVELS[0]))
    expect_range(page, "400 ms to 650 ms")
    assert hover(page, 0.1, LEVELS[0]).endswith("batch 1")
    page.click("#fit")
    expect_range(page, "0.00 s to 1.00 s")


def test_buttons_keys_the_overview_and_a_double_click_choose_the_view(show, steps):
    page = show(steps)
    page.click("#zoom-in")
    expect_range(page, "250 ms to 750 ms")
    page.keyboard.press("0")
    expect_range(page, "0.00 s to 1.00 s")
    drag(page, at(page, 0.2, 10, "#overview"), at(page, 0.1, 10, "#overview"))
    expect_range(page, "100 ms to 200 ms")
    page.mouse.dblclick(*at(page, 0.5, LEVELS[1]))
    expect_range(page, "44 ms to 256 ms")
    expect(page.locator("#selection")).to_contain_text("compute")


def test_search_dims_the_rest_filters_the_table_and_visits_the_slowest_first(show, steps):
    page = show(steps)
    load, compute = pixel(page, 0.64, LEVELS[1]), pixel(page, 0.2, LEVELS[1])
    page.keyboard.press("/")
    page.keyboard.type("LOA")
    expect(page.locator("#found")).to_contain_text("4 spans")
    assert names(page) == ["step", "load"]
    assert pixel(page, 0.64, LEVELS[1]) == load
    assert sum(pixel(page, 0.2, LEVELS[1])) > sum(compute) + 50
    page.keyboard.press("Enter")
    expect_range(page, "425 ms to 725 ms")
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("2 of 4")
    page.fill("#search", "batch=3")
    expect(page.locator("#found")).to_contain_text("1 span")
    page.fill("#search", "nothing")
    expect(page.locator("#found")).to_have_text("no span")


def test_the_table_sorts_within_the_tree_or_flat_and_folds(show, steps):
    page = show(steps)
    assert names(page) == ["step", "compute", "load"]
    self_time = page.get_by_role("button", name="self")
    self_time.click()
    self_time.click()
    assert names(page) == ["step", "load", "compute"]
    page.click("#flat")
    self_time.click()
    assert names(page) == ["compute", "load", "step"]
    page.get_by_role("button", name="span", exact=True).click()
    assert names(page) == ["compute", "load", "step"]
    page.click("#tree")
    page.get_by_role("button", name="Fold").click()
    assert names(page) == ["step"]


def test_a_row_shows_the_figures_and_leads_to_its_slowest_call(show, steps):
    page = show(steps)
    row = page.locator("tbody tr", has_text="load").filter(has_not_text="compute")
    figures = ["4", "300 ms", "300 ms", "75.0 ms", "50.0 ms"]
    assert row.locator("td").all_text_contents()[:5] == figures
    expect(page.locator(".raised")).to_have_text("1 raised")
    row.click()
    expect_range(page, "425 ms to 725 ms")


def test_it_follows_the_systems_theme_and_the_button(show, steps):
    page = show(steps)
    assert pixel(page, 0.95, 72) == (255, 255, 255)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert max(pixel(page, 0.95, 72)) < 60
    page.click("#theme")
    assert pixel(page, 0.95, 72) == (255, 255, 255)


def test_names_stay_text_everywhere(show, clock, report):
    def work():
        for name in HOSTILE:
            counter(name, 1)
            profile_marker(name, color=name)
            with span(name, note=name):
                clock.advance(1)

    thread = threading.Thread(target=work, name="</script>")
    thread.start()
    thread.join()
    page = show(report)
    assert sorted(names(page)) == sorted(HOSTILE)
    for place, name in enumerate(HOSTILE):
        text = hover(page, (place + 0.5) / len(HOSTILE), LEVELS[0])
        assert text.startswith(f"{name} duration 1.00 s")
        assert text.endswith(f"thread </script> of main note {name}")
    page.fill("#search", "</script>")
    expect(page.locator("#found")).to_contain_text("1 span")
    assert page.locator("img").count() == 0


def test_a_notebook_gets_the_same_table_with_no_script(show, report):
    for name in [*HOSTILE, "\udc80"]:
        report.record(name, 1)
    page, text = show(report), report._repr_html_()
    expected = names(page)
    page.goto("about:blank")
    page.set_content(text)
    assert page.locator(".name").all_text_contents() == expected
    assert len(expected) == len(HOSTILE) + 1
    assert page.locator("script, img").count() == 0


def test_ranks_get_columns_and_lanes_and_the_straggler_is_named(show, clock, monkeypatch, tmp_path):
    start = clock.nanoseconds
    for rank in range(12):
        clock.nanoseconds = start
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "12")
        with ProfileSession(tmp_path / "ranks", quiet=True):
            with span("load"):
                clock.advance(3 if rank == 11 else 1)
            with span("all_reduce"):
                clock.advance(1 if rank == 11 else 3)
    page = show(load_report(tmp_path / "ranks"))
    expect(page.locator("#notes")).to_contain_text("rank 11 loses time in 'load'")
    load = page.locator("table.ranks tr", has_text="load")
    assert load.locator("td").all_text_contents() == ["1.00 s"] * 11 + ["3.00 s"]
    load.locator("th").click()
    expect(page.locator("#selection")).to_contain_text("MainThread of rank 11")
    for rank in 3, 0:
        load.locator("td").nth(rank).click()
        expect(page.locator("#selection")).to_contain_text(f"MainThread of rank {rank}")


def test_a_label_folds_its_lane_or_process(show, steps):
    page = show(steps)
    box = page.locator("#lanes").bounding_box()
    for y, height in [(LEVELS[0], box["height"] - 18), (10, 24), (10, box["height"] - 18)]:
        page.mouse.click(box["x"] + 50, box["y"] + y)
        expect(page.locator("#lanes")).to_have_css("height", f"{height:g}px")


def test_a_notebook_gets_the_longest_rows_of_a_huge_table():
    report = ProfileReport()
    for number in range(600):
        report.record(f"n{number}.", number)
    text = report._repr_html_()
    assert ("n100." in text, "n99." in text) == (True, False)
    assert "The 100 shortest rows are left out" in text


def test_an_empty_report_says_so(show):
    expect(show(ProfileReport()).locator("#tables")).to_contain_text("No span was recorded")


def test_a_million_spans_can_be_searched_and_drawn_by_the_pixel(show, clock, report, tmp_path):
    outer, inner = span("outer"), span("inner")
    for step in range(1000):
        with outer:
            for _ in range(999):
                with inner:
                    clock.advance(1e-6)
        if step == 700:
            with span("needle"):
                clock.advance(2e-7)
    page = show(report)
    assert (tmp_path / "run.html").stat().st_size < 15e6
    expect(page.locator("#facts")).to_contain_text("1,000,001 spans")
    assert pixel(page, 0.5, LEVELS[1]) != (255, 255, 255)
    page.fill("#search", "inner")
    expect(page.locator("#found")).to_contain_text("999,000 spans")
    boxes = page.evaluate("""() => new Promise(done => {
        const pen = CanvasRenderingContext2D.prototype, fillRect = pen.fillRect;
        let calls = 0;
        pen.fillRect = function (...box) { calls++; fillRect.apply(this, box); };
        document.getElementById("fit").click();
        requestAnimationFrame(() => done(calls));
    })""")
    assert 1000 < boxes < 10_000
    page.fill("#search", "needle")
    page.keyboard.press("Enter")
    expect_range(page, r"700\.2989\d+ ms to .* \(400 ns\)")
    assert hover(page, 0.5, LEVELS[0]).startswith("needle duration 200 ns")


def test_a_row_opens_its_own_call_when_the_name_is_under_two_parents(show, clock, report):
    for phase, seconds in ("train", 5), ("validate", 1):
        with span(phase), span("loop"):
            work(clock, "step", seconds, phase=phase)
    page = show(report)
    for place, phase in (1, "validate"), (0, "train"):
        page.locator("tbody tr", has_text="step").nth(place).click()
        expect(page.locator("#selection dd").last).to_have_text(phase)


def test_a_search_for_a_value_or_a_quoted_name_is_exact(show, clock, report):
    for index in range(80):
        work(clock, "load" if index else "loader", 1, index=index)
    page = show(report)
    for query, count in (
        ("index=7", 1),
        ("index=7*", 11),
        ("index=", 80),
        ("load", 80),
        ('"load"', 79),
    ):
        page.fill("#search", query)
        expect(page.locator("#found")).to_have_text(re.compile(f"^{count} span"))


def test_a_matchs_children_are_as_clear_as_before(show, steps):
    page = show(steps)
    inside, outside = pixel(page, 0.64, LEVELS[1]), pixel(page, 0.2, LEVELS[1])
    page.fill("#search", "batch=2")
    assert pixel(page, 0.64, LEVELS[1]) == inside and pixel(page, 0.2, LEVELS[1]) != outside
    page.fill("#search", "step")
    assert names(page) == ["step", "compute", "load"] and page.locator(".context").count() == 0


def assert_in_view(page, locator, within=None):
    box, frame = (
        locator.bounding_box(),
        within.bounding_box() if within else {"x": 0, **page.viewport_size},
    )
    assert (
        box["width"] > 0
        and frame["x"] <= box["x"] <= frame["x"] + frame["width"] - box["width"] + 1
    )


@pytest.mark.parametrize("width", [320, 430])
def test_a_phone_has_the_controls_and_times_and_scrolls_by_touch(show, steps, clock, width):
    for number in range(60):
        work(clock, f"row {number}", 0.001)
    page = show(steps, width)
    page.click("#zoom-in")
    for name in "fit", "zoom-in", "zoom-out":
        assert_in_view(page, page.locator(f"#{name}"), page.locator("#timeline"))
    assert_in_view(page, page.locator("#theme"))
    assert_in_view(page, page.get_by_role("cell", name="1.00 s").first)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    box, touch = page.locator("#lanes").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + 60
    for kind, rise in ("touchStart", 0), *(("touchMove", 20 * n) for n in range(1, 7)):
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]}
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("h1")).not_to_be_in_viewport()


def test_the_keyboard_reaches_rows_folds_zooms_and_escapes(show, steps):
    page = show(steps)
    page.get_by_role("button", name="share").focus()
    page.keyboard.press("Tab")
    expect(page.locator("tbody tr").first).to_be_focused()
    page.keyboard.press("Tab")
    for shown in ["step"], ["step", "compute", "load"]:
        page.keyboard.press("Enter")
        assert names(page) == shown
        expect(page.get_by_role("button", name="Fold")).to_be_focused()
    page.keyboard.press("Shift+W")
    expect_range(page, "167 ms to 833 ms")
    page.keyboard.press("Shift+S")
    expect_range(page, "0.00 s to 1.00 s")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#selection")).to_contain_text("compute")
    page.keyboard.type("/load")
    page.keyboard.press("Escape")
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator("#search")).not_to_be_focused()
    expect(page.locator("#selection")).to_be_hidden()
    assert len(names(page)) == 3


@pytest.mark.parametrize("cut_in", ['id="tables"', 'id="payload"'])
def test_a_file_that_is_cut_short_says_so(show, steps, cut_in):
    page = show(steps, spoil=lambda text: text[: text.rindex(cut_in) + 100])
    expect(page.get_by_role("alert")).to_contain_text("cut short")
    assert "Loading" not in page.locator("body").inner_text()


def test_a_file_that_is_cut_within_its_script_says_so_too(show, steps, tmp_path):
    page, file = show(steps), tmp_path / "run.html"
    expect(page.locator("#trouble")).to_be_hidden()
    file.write_text(file.read_text("utf-8").partition("class Timeline")[0], "utf-8")
    page.reload()
    expect(page.get_by_role("alert")).to_be_visible()


@pytest.mark.parametrize("width", [360, 1200])
def test_a_long_name_keeps_its_end_and_its_badge(show, clock, report, width):
    name = "model.encoder.layers.11.self_attention." * 6 + "query backward"
    with contextlib.suppress(KeyError), span(name):
        clock.advance(1)
        raise KeyError
    page = show(report, width)
    cell = page.locator("tbody th")
    assert names(page) == [name]
    expect(cell.locator(".name > :last-child")).to_contain_text(" backward")
    assert_in_view(page, cell.locator(".name > :last-child"), cell)
    assert_in_view(page, cell.locator(".raised"), cell)
    written = page.evaluate("""() => new Promise(done => {
        const texts = [];
        CanvasRenderingContext2D.prototype.fillText = (text) => texts.push(text);
        document.getElementById("fit").click();
        requestAnimationFrame(() => done(texts));
    })""")
    assert any(text.startswith("model") and text.endswith(" backward") for text in written)


def test_neighbours_have_clearly_different_colours(show, clock, report):
    with span("step"):
        for index in range(20):  # so that the table's order is not the timeline's
            work(clock, f"layer {index} forward", 1 + index * 7 % 20 / 1000)
    page = show(report)
    row = [pixel(page, (index + 0.5) / 20, LEVELS[1] - 7) for index in range(20)]
    above = pixel(page, 0.5, LEVELS[0])
    assert min(math.dist(*pair) for pair in [*pairwise(row), *((above, each) for each in row)]) > 45


def test_all_of_sixteen_ranks_are_in_view_and_unfold(show, clock, tmp_path):
    record_job(tmp_path / "ranks", clock, [[{"load": 1}] * 16] * 2)
    page = show(load_report(tmp_path / "ranks"))
    assert page.locator("#scroller").evaluate("box => box.scrollHeight <= box.clientHeight")
    for rank in 0, 15:
        assert re.fullmatch(f"load .* of rank {rank}", hover(page, 0.2, 24 * rank + 17))
    box = page.locator("#lanes").bounding_box()
    page.mouse.click(box["x"] + 40, box["y"] + 12)
    assert hover(page, 0.2, LEVELS[1]).endswith("of rank 0")


def test_the_chosen_theme_outlasts_a_reload(show, steps):
    page = show(steps)
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_an_automatic_run_has_findings_a_flame_graph_and_a_memory_plot(show):
    def decode():
        threading.Event().wait(0.1)

    decode.__code__ = decode.__code__.replace(co_name="<img src=x>", co_filename="</script>.py")
    with ProfileSession(quiet=True, auto=True) as report:
        for _ in range(5):
            with span("train.step"), span("data.wait"):
                decode()
    page = show(report)
    expect(page.locator("#findings li").first).to_contain_text("Input-bound")
    assert (
        page.locator("#findings").bounding_box()["y"]
        < page.locator("#timeline").bounding_box()["y"]
    )
    assert "Input-bound" in report._repr_html_() and page.locator("img").count() == 0
    boxes = page.locator("#flame button")
    assert boxes.all_text_contents()[:4] == ["all", "main", "train.step", "data.wait"]
    own, few = boxes.filter(has_text="<img src=x>").first, boxes.count()
    own.hover()
    expect(page.locator("#tooltip")).to_contain_text("</script>.py")
    own.click()
    assert own.bounding_box()["width"] == pytest.approx(boxes.first.bounding_box()["width"], abs=1)
    expect(own).to_be_focused()
    page.click("#libraries")
    assert boxes.count() > few
    expect(page.locator("#memory .legend")).to_have_text(re.compile(r"main [\d,]+ MB"))
    assert page.locator("#memory polyline").bounding_box()["width"] > 200


def test_a_report_of_marked_spans_has_none_of_those(show, steps):
    page = show(steps)
    for name in "findings", "samples", "memory":
        expect(page.locator(f"#{name}")).to_be_hidden()
