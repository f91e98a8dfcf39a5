"""The HTML report, in a real browser."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from tests.browser import CHROMIUM, opened
from tests.harness import answer, error, plan_headers
from tests.synthetic import stored_run

pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium on PATH")

HOSTILE = '</script><img src=x onerror=alert(1)><a href="//x">'


def ids(page):
    return page.locator("#items summary b").all_inner_texts()


def test_charts_draw_and_search_and_filters_work(cpbatch, api, task):
    def script(request):
        if "broken" in request.prompt:
            return error(400)
        wrong = "hard" in request.prompt or ("haiku" in request.body["model"] and "flips" in request.prompt)
        wrong |= "flaky" in request.prompt and request.attempt == 1
        return answer(request, "wrong NEEDLE" if wrong else "right", plan=plan_headers(time.time() + 999))

    api.script = script
    items = [{"id": name, "prompt": name, "category": "c"} for name in ("easy", "hard", "flips", "flaky", "broken")]
    task(items, repeats=2, models=["haiku", "opus"], expect={"type": "equals", "value": "right"})
    cpbatch("run", "task", code=1)
    cpbatch("pin", "task")
    cpbatch("report", "task", "-o", "page.html")
    with opened("page.html") as page:
        assert page.locator("h1").inner_text().startswith("No overall winner")
        assert page.locator(".chart").count() == page.locator(".chart:has(.point, .js-line)").count() == 7
        assert "Effects" not in page.locator("h2").all_inner_texts()
        for flag, expected in {
            "failed": "hard flips flaky",
            "flipped": "flips",
            "flaky": "flaky",
            "errors": "broken",
        }.items():
            page.check(f"[value={flag}]")
            assert ids(page) == expected.split()
            page.uncheck(f"[value={flag}]")
        page.fill("[type=search]", "needle")
        assert ids(page) == ["hard", "flips", "flaky"]
        for key in ["Tab"] * 5 + ["Enter"]:
            page.keyboard.press(key)
        page.wait_for_selector("details[open] .side-by-side")
        haiku, opus = (column.bounding_box() for column in page.locator(".side-by-side > div").all())
        assert haiku["y"] == opus["y"]
        assert "expected 'right', got 'wrong NEEDLE'" in page.inner_text("details[open]")


def test_html_stays_text(cpbatch, task):
    item = {"id": HOSTILE, "category": "<b>x</b>", "prompt": f"<!-- {HOSTILE}"}
    task([item], models=[{"model": "haiku", "name": "<i>n</i>"}, "opus"], expect={"type": "equals", "value": HOSTILE})
    cpbatch("run", "task")
    cpbatch("report", "task", "--format", "html", "-o", "page.html")
    with opened("page.html") as page:
        page.click("summary")
        page.wait_for_selector("details[open] pre")
        assert ids(page) == [HOSTILE]
        assert f"echo: <!-- {HOSTILE}" in page.locator("pre").all_inner_texts()
        assert {"<b>x</b>", "<i>n</i>"} <= set(page.locator(".chart text").all_text_contents())
        assert page.locator("main img, main i, main a:not([href^='#'])").count() == 0


def test_a_phone_dark_mode_and_no_script(cpbatch):
    measures = np.random.default_rng(0).normal(size=(60, 3, 2))
    stored_run(
        "task", {"a-rather-long-variant-name" * 2: [[1] * 3] * 60, "b": [[0] * 3] * 60}, measures=measures, control="i0"
    )
    cpbatch("report", "task", "-o", "page.html")
    with opened("page.html", viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 26)"
        page.click("#more")
        assert len(ids(page)) == 50
    with opened("page.html", java_script_enabled=False) as page:
        assert "180/180" in page.inner_text("main")
        assert not page.locator("figure").first.is_visible()


def test_a_large_page_keeps_its_failures_and_says_what_it_left_out(cpbatch):
    rows = {number: {"prompt": "<" * 5000} for number in range(1000)}
    stored_run("task", {"m": [1] * 999 + [0]}, rows=rows)
    cpbatch("report", "task", "-o", "page.html")
    assert Path("page.html").stat().st_size < 25_000_000
    with opened("page.html") as page:
        assert "of 1,000 items" in page.inner_text("#left-out")
        page.check("[value=failed]")
        assert ids(page) == ["i999"]


def test_open_hands_the_page_to_the_browser(cpbatch, task):
    cpbatch("run", task(1), "--offline")
    shown = cpbatch("report", "task.offline", "--open", env=os.environ | {"BROWSER": "echo"}).stdout
    assert shown.strip() == Path("runs/task.offline/report.html").resolve().as_uri()
    assert "Rehearsal" in Path("runs/task.offline/report.html").read_text()
