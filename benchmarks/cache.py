"""Input cost beside a plain script: the real CLI's requests, priced by the published cache rules.

`python -m benchmarks.cache`. A token is four characters. A read costs 0.1, a five-minute write 1.25 and a one-hour
write 2. Only prefixes of 1,024 tokens or more are cached, an entry is written only at a mark, and it can be read once
its reply has begun. Runs take seconds, so nothing expires.
"""

import hashlib
import itertools
import json
import random
import time

from benchmarks.bench import plain_script, timed, world, write_task
from tests.harness import answer

rng = random.Random(0)


def words(tokens):
    return "\n".join("".join(rng.choices("abcdefg ", k=78)) + "." for _ in range(tokens // 20))


class Meter:
    def __init__(self):
        self.entries, self.costs = set(), []

    def __call__(self, request):
        contents = [request.body["system"], *(message["content"] for message in request.body["messages"])]
        blocks = itertools.chain(*([{"text": c}] if isinstance(c, str) else c for c in contents))
        prefix, tokens, ends = hashlib.sha256(json.dumps(request.body["tools"]).encode()), 0, []
        for block in blocks:
            if not block["text"].startswith(
                "x-anthropic-billing-header"
            ):  # it varies by prompt, and is not prompt text
                prefix.update(block["text"].encode() + b"\0")
                tokens += len(block["text"]) / 4
                ends.append((tokens, prefix.digest(), block.get("cache_control")))
        marks = [(end, key, mark) for end, key, mark in ends if mark and end >= 1024]
        assert sum(bool(mark) for _, _, mark in ends) <= 4
        paid = max((end for end, key, _ in ends if key in self.entries and marks and end <= marks[-1][0]), default=0)
        read, cost = paid, 0.1 * paid
        for end, _, mark in marks:
            cost += max(end - paid, 0) * (2 if mark.get("ttl") == "1h" else 1.25)
            paid = max(paid, end)
        self.costs.append(cost + tokens - paid)
        time.sleep(0.1)
        self.entries.update(key for _, key, _ in marks)
        usage = {
            "input_tokens": tokens - paid,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": paid - read,
        }
        return answer(
            request, "A grade.", usage={name: int(count) for name, count in usage.items()} | {"output_tokens": 3}
        )


def ratio(model, system, template, own, items=60, repeats=1):
    rows = [{"own": words(own)} for _ in range(items)]
    with world(ours := Meter()):
        timed("run", write_task(rows, system=system, prompt=template, repeats=repeats), "-m", model)
    with world(script := Meter()):
        plain_script([(model, system, template.replace("{{ own }}", row["own"])) for row in rows] * repeats)
    assert len(ours.costs) == len(script.costs)
    return sum(script.costs) / sum(ours.costs)


RUBRIC, SHORT = words(2000), "You grade essays."
CASES = {
    "2,000-token rubric, then 500 own": (SHORT, RUBRIC + "\n{{ own }}", 500),
    "rubric as system prompt, shared first line": (RUBRIC, "Essay:\n{{ own }}", 500),
    "rubric as system prompt, no shared line": (RUBRIC, "{{ own }}", 500),
    "nothing shared, 2,500 own": (SHORT, "{{ own }}", 2500),
    "nothing shared, 2 repeats": (SHORT, "{{ own }}", 2500, 30, 2),
    "nothing shared, 10 repeats": (SHORT, "{{ own }}", 2500, 10, 10),
    "rubric, 10 repeats": (SHORT, RUBRIC + "\n{{ own }}", 500, 10, 10),
    "rubric as system prompt, 10 repeats": (RUBRIC, "{{ own }}", 500, 10, 10),
}

if __name__ == "__main__":
    for name, case in CASES.items():
        print(
            f"{name}:", ", ".join(f"{ratio(model, *case):.2f}x on {model}" for model in ("sonnet", "claude-sonnet-4-6"))
        )
