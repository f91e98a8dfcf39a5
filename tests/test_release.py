"""What a release promises: stored data opens, the docs match the code, and extras are optional."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cpbatch.analysis import baseline
from cpbatch.records import FORMAT
from tests.generated import ROOT, contents

FORMATS = ROOT / "tests/formats"


@pytest.mark.parametrize("version", range(1, max(FORMAT, baseline.FORMAT) + 1))
@pytest.mark.parametrize("name", ["quiz", "cases"])
def test_runs_and_baselines_of_each_format_open_and_resume_with_no_call(cpbatch, api, version, name):
    """Never regenerate these folders: a released version wrote them. A new format gets a new one."""
    shutil.copytree(FORMATS / str(version), ".", dirs_exist_ok=True)
    exported = [json.loads(line) for line in Path(f"{name}.export.jsonl").read_text().splitlines()]
    journal = Path("runs", name, "results.jsonl").read_bytes()
    for _ in range(2):
        rows = cpbatch.rows(name)
        assert [{key: row[key] for key in old} for row, old in zip(rows, exported, strict=True)] == exported
        cpbatch("compare", f"{name}/baseline.json", name, "--fail-if-worse")
        assert "finished" in cpbatch("status", name).stdout
        cpbatch("run", name)
    assert api.count == 0
    assert Path("runs", name, "results.jsonl").read_bytes() == journal


def test_a_newer_format_is_refused_untouched(cpbatch):
    shutil.copytree(FORMATS / "1", ".", dirs_exist_ok=True)
    Path("runs/quiz/run.json").write_text('{"format": 99}')
    for command in (["run", "quiz"], ["report", "quiz"]):
        assert "Upgrade cpbatch" in cpbatch(*command, code=2).stderr


def test_generated_files_are_current():
    assert [path.name for path, data in contents().items() if path.read_bytes() != data] == []


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], (page, anchor)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 0, "3 calls"),
        (["-m", "ollama/m"], 2, 'pip install ".[providers]"'),
        (["--cluster", "127.0.0.1:9"], 2, ".[cluster]"),
    ],
)
def test_without_the_extras(task, options, code, message):
    missing = dict.fromkeys(["httpx2", "genai_prices", "dask", "distributed", "pandas"])
    script = f"import sys; sys.modules.update({missing}); from cpbatch.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "run", task(), *options], capture_output=True, text=True)
    assert (result.returncode, message in result.stderr) == (code, True), result.stderr


def test_version_and_completion(cpbatch, monkeypatch):
    assert re.fullmatch(r"cpbatch \d+\.\d+\.\d+\n", cpbatch("--version").stdout)
    for name, value in {"_CPBATCH_COMPLETE": "complete_bash", "COMP_WORDS": "cpbatch rep", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert cpbatch().stdout.split() == ["report"]
