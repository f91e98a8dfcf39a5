"""Replays four systems' recorded answers to GSM8K through the real CLI. `python -m benchmarks.gsm8k FILE [KEEP_RUN_IN]`

FILE is `example_model_solutions.jsonl` from https://github.com/openai/grade-school-math (MIT; Cobbe et al., 2021).
"""

import json
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.bench import exported, report, timed, world, write_task
from tests.harness import answer

SYSTEMS = ["6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification"]
TRIALS = 15
CHECK = """
def same_final_answer(answer, row):
    given, truth = (text.rpartition("A:")[2].strip().replace(",", "") for text in (answer, row["truth"]))
    return given == truth
"""


def main(path, keep=None):
    problems = {row["question"]: row for row in map(json.loads, Path(path).read_bytes().splitlines())}
    rows = [{"prompt": question, "truth": row["ground_truth"]} for question, row in problems.items()]

    with world(lambda request: answer(request, problems[request.prompt][request.body["model"]]["solution"])) as api:
        write_task(rows, models=SYSTEMS, expect={"type": "python", "value": "check.py:same_final_answer"})
        Path("task/check.py").write_text(CHECK)
        seconds = timed("run", "task").seconds
        texts = [row["text"] for row in exported()]
        assert texts == [problem[system]["solution"] for problem in problems.values() for system in SYSTEMS]
        print(f"{len(texts):,} answers in {seconds:.0f} s, each equal to its recording")

        summary = report("task")
        for variant in summary["variants"]:
            assert variant["pass"] == sum(problem[variant["name"]]["is_correct"] for problem in problems.values())
            print(f"{variant['name']}: {variant['pass']} of {variant['graded']}")
        for c in summary["comparisons"]:
            fewer = []
            for trial in range(TRIALS if c["p_uncorrected"] < 1e-6 else 3):
                before, out = api.count, f"runs/{c['a']}-{c['b']}-{trial}"
                timed("run", "task", "-m", c["a"], "-m", c["b"], "--until-decided", "--out", out)
                fewer.append(2 * len(rows) / (api.count - before))
                assert report(out)["comparisons"][0]["winner"] in (c["winner"], None)
            print(
                f"{c['a']} against {c['b']}: {c['only_a']} and {c['only_b']}, p = {c['p_uncorrected']:.2g}; "
                f"--until-decided made {statistics.median(fewer):.1f}x fewer calls (median of {len(fewer)})"
            )
        if keep:
            shutil.copytree("runs/task", keep, dirs_exist_ok=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
