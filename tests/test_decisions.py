"""Comparisons, baselines, the recommendation and effects, through the command."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.harness import answer
from tests.synthetic import stored_run

RIGHT = {"type": "equals", "value": "right"}


def results(passes, total):
    return [1] * passes + [0] * (total - passes)


def compared(cpbatch, a, b):
    return json.loads(cpbatch("compare", a, b, "--format", "json").stdout)["comparisons"]


def test_twelve_of_fifteen_against_nine_is_undecided(cpbatch):
    stored_run("task", {"a": results(12, 15), "b": results(9, 15)}, latency={"b": 3000})
    (c,) = cpbatch.report()["comparisons"]
    assert (c["winner"], c["p"], c["pairs"], c["difference"]) == (None, 0.25, 15, -0.2)
    assert c["flipped"] == {"a": ["i9", "i10", "i11"], "b": []}
    assert "undecided" in c["text"]
    assert f"about {c['more_items']} more items" in c["text"]
    assert {d["metric"]: d["difference"] for d in c["deltas"]}["latency_ms"] == 2000
    assert (len(c["slower"]), c["dearer"]) == (15, [])


def test_several_comparisons_are_corrected(cpbatch):
    stored_run("task", {"a": results(10, 30), "b": results(16, 30), "c": results(30, 30)})
    ab, ac, _ = cpbatch.report()["comparisons"]
    assert ac["p"] == pytest.approx(3 * ac["p_uncorrected"])
    assert (ab["p_uncorrected"], ac["winner"]) == (pytest.approx(2 / 64), "c")


def test_changed_and_ungraded_items_are_counted_and_left_out(cpbatch):
    stored_run("old", {"sonnet": [1] * 21})
    stored_run("new", {"sonnet": [0, "error", *[1] * 18]}, rows={0: {"prompt": "another"}})
    (c,) = compared(cpbatch, "old", "new")
    assert (c["a"], c["b"], c["pairs"], c["difference"]) == ("old", "new", 18, 0)
    assert c["left_out"] == {"changed": 1, "ungraded": 1, "unmatched": 1}
    assert "18 of 21" in cpbatch("compare", "old", "new", "--fail-if-worse", code=1).stderr


@pytest.mark.parametrize(("passes", "code"), [(10, 1), (18, 0), (30, 0)])
def test_the_gate_fails_only_on_a_significant_drop(cpbatch, passes, code):
    stored_run("old", {"m": results(20, 30)})
    stored_run("new", {"m": results(passes, 30)})
    cpbatch("pin", "old", "--to", "base.json")
    assert "new" in cpbatch("compare", "base.json", "new", "--fail-if-worse", code=code).stdout


def test_a_pinned_run_shows_what_a_prompt_edit_did(cpbatch, api, task):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "start", "--allow-empty"], check=True)
    api.script = lambda request: answer(request, "right" if "good" in request.prompt else "wrong")
    items = [{"n": number} for number in range(8)]
    cpbatch("run", task(items, prompt="good {{ n }}", expect=RIGHT))
    assert cpbatch("pin", "task").stdout == "task/baseline.json\n"
    text = Path("task/baseline.json").read_text()
    baseline = json.loads(text)
    assert baseline["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert baseline["variants"][0]["model"] == api.requests[0].body["model"]
    assert sum('"fingerprint"' in line for line in text.splitlines()) == 8
    shown = cpbatch("run", task(items, prompt="bad {{ n }}", expect=RIGHT)).stdout
    assert "sonnet is worse than baseline/sonnet: -100.0 points" in shown
    cpbatch("run", task(items, prompt="bad {{ n }}", expect=RIGHT | {"value": "wrong"}))
    assert cpbatch.report()["baseline"]["comparisons"][0]["left_out"]["changed"] == 8


def test_the_gate_sees_a_renamed_variant_and_a_baseline_counts_in_the_advice(cpbatch):
    stored_run("old", {"m": [1] * 20, "n": [1] * 20}, categories=["c"] * 20)
    stored_run("new", {"m": [1] * 20, "n2": [0] * 20}, categories=["c"] * 20)
    cpbatch("pin", "old", "--to", "base.json")
    assert "n2 is worse than n" in cpbatch("compare", "base.json", "new", "--fail-if-worse", code=1).stderr
    stored_run("weak", {"w": results(8, 20)}, categories=["c"] * 20)
    assert cpbatch.report("weak", "base.json")["recommendations"][0]["cheapest"] == "m"


def test_the_repeats_of_an_only_item_are_compared(cpbatch):
    stored_run("task", {"a": [results(48, 80)], "b": [results(56, 80)]})
    (c,) = cpbatch.report()["comparisons"]
    assert (c["p"], c["interval"]) == (pytest.approx(0.246, abs=1e-3), pytest.approx([-0.047, 0.241], abs=1e-3))


def test_a_python_check_pairs_between_runs_until_its_file_changes(cpbatch, task):
    task(2, expect={"type": "python", "value": "check.py:check"})
    for out, verdict in (("first", True), ("same", True), ("changed", False)):
        Path("task/check.py").write_text(f"def check(answer, row):\n    return {verdict}\n")
        cpbatch("run", "task", "--out", out)
    assert [compared(cpbatch, "first", other)[0]["pairs"] for other in ("same", "changed")] == [2, 0]


def test_a_rehearsal_cannot_be_pinned_or_pass_a_gate(cpbatch, task):
    cpbatch("run", task(expect=RIGHT), "--offline")
    assert "rehearsal" in cpbatch("pin", "task.offline", code=2).stderr
    assert "rehearsal" in cpbatch("compare", "task.offline", "task.offline", "--fail-if-worse", code=1).stderr


def test_until_decided_stops_early_and_the_rest_can_follow(cpbatch, api, task):
    def script(request):
        time.sleep(0.02)
        return answer(request, "right" if "opus" in request.body["model"] else "wrong")

    api.script = script
    task(60, expect=RIGHT, models=["haiku", "opus", "sonnet"])
    assert "Decided: opus wins" in cpbatch("run", "task", "--until-decided").stderr
    made = api.count
    assert made == cpbatch.column("status").count("ok") < 120
    assert set(api.prompts[:9]) - {f"prompt {number}" for number in range(9)}
    comparisons = cpbatch.report()["comparisons"]
    assert [(c["winner"], c["method"]) for c in comparisons] == [(w, "sequential") for w in ("opus", None, "opus")]
    cpbatch("run", "task", "--until-decided")
    assert api.count == made
    cpbatch("run", "task")
    assert api.count == 180
    assert cpbatch.report()["comparisons"][0]["method"] == "exact McNemar"


def test_the_pareto_front_and_why_a_row_is_not_on_it(cpbatch):
    rates = {"best": 20, "twin": 20, "cheap": 10, "dominated": 10, "no pass": 0, "unpriced": 20}
    variants = {name: results(passes, 20) for name, passes in rates.items()} | {"patchy": [1] * 17 + ["error"] * 3}
    stored_run("task", variants, cost={"cheap": 0.001, "no pass": 0, "unpriced": None, "patchy": 0})
    stored_run("old", {"old": results(20, 20)}, cost={"old": 0}, days_old=15)
    stored_run("other", {"other": results(5, 5)}, cost={"other": 0})
    report = cpbatch.report("task", "old", "other")
    assert {v["name"]: v["pareto"] or v["pareto_reason"] for v in report["variants"]} == {
        "best": True,
        "twin": True,
        "cheap": True,
        "dominated": "dominated by best",
        "no pass": "no pass",
        "unpriced": "unknown cost",
        "patchy": "under 90% graded",
        "old": "stale, over 14 days old",
        "other": "other items or checks than best",
    }
    assert report["recommendations"][0]["cheapest"] == "best"
    assert "old: this evidence is stale, 15 days old." in report["notes"]


def test_the_recommendation_reads_the_same_everywhere(cpbatch):
    variants = {"big_one": [1] * 1010, "small": results(985, 1000) + [0] * 10}
    categories = ["easy_work"] * 1000 + ["hard"] * 10
    stored_run("task", variants, cost={"small": 0.001}, latency={"small": 2000}, categories=categories)
    easy, hard = cpbatch.report()["recommendations"]
    assert (easy["cheapest"], easy["fastest"], easy["sure"]) == ("small", "big_one", True)
    assert (hard["cheapest"], hard["fastest"]) == ("big_one", "big_one")
    advice = Path("CLAUDE.md")
    advice.write_bytes(b"# Mine \xe9\r\n")
    terminal = cpbatch("report", "task", "--advice", advice).stdout
    advice.write_bytes(first := advice.read_bytes() + b"more of mine")
    markdown = cpbatch("report", "task", "--format", "md", "--advice", advice).stdout
    assert advice.read_bytes() == first
    assert first.startswith(b"# Mine \xe9\r\n\r\n<!--")
    for text in (terminal, markdown, first.decode("latin-1")):
        assert easy["text"] in text
        assert hard["text"] in text


def test_a_small_sample_is_not_sure(cpbatch):
    stored_run("task", {"a": [1] * 3, "b": [1] * 3}, cost={"b": 0.001})
    assert "too small to be sure" in cpbatch.report()["recommendations"][0]["text"]


def test_effects_name_what_moved_what_does_nothing_and_twins(cpbatch):
    measures = np.random.default_rng(1).normal(size=(5, 10, 3))
    measures[:, :, 2] = 7
    measures[1:3, :, 0] += 6
    measures[3, :, 1] -= 6
    stored_run("task", {"m": [[1] * 10] * 5}, measures=measures, control="i0")
    report = cpbatch.report()
    found = {e["item"]: (e["distinct"], list(e["moved"]), e["same_as"]) for e in report["effects"]}
    assert found == {
        "i1": (True, ["m0"], "i2"),
        "i2": (True, ["m0"], "i1"),
        "i3": (True, ["m1"], None),
        "i4": (False, [], None),
    }
    assert report["controls"][0]["means"]["m2"] == 7
    shown = cpbatch("report", "task").stdout
    assert "No effect seen: i4" in shown
    assert "Nearly the same: i1 = i2" in shown
