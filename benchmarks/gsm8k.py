"""Replays four systems' recorded answers to GSM8K through the real CLI. `python -m benchmarks.gsm8k FILE`

FILE is `example_model_solutions.jsonl` from https://github.com/openai/grade-school-math (MIT; Cobbe et al., 2021).
"""

import json
import sys
from pathlib import Path

from benchmarks.bench import exported, timed, world, write_task
from tests.harness import answer

SYSTEMS = ["6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification"]


def main(path):
    problems = {row["question"]: row for row in map(json.loads, Path(path).read_bytes().splitlines())}
    rows = [{"prompt": question, "truth": row["ground_truth"]} for question, row in problems.items()]

    with world(lambda request: answer(request, problems[request.prompt][request.body["model"]]["solution"])):
        seconds = timed("run", write_task(rows, models=SYSTEMS)).seconds
        texts = [row["text"] for row in exported()]
        assert texts == [problem[system]["solution"] for problem in problems.values() for system in SYSTEMS]
        print(f"{len(texts):,} answers in {seconds:.0f} s, each equal to its recording")


if __name__ == "__main__":
    main(sys.argv[1])
