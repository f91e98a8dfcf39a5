set -eu

python3 -B - <<'EOF'
import itertools
import random
from unittest import TestCase

from schedule import free_slots

rng = random.Random(0)
for _ in range(500):
    busy = [(start, start + rng.randrange(8)) for start in rng.choices(range(40), k=rng.randrange(6))]
    at_least, before = rng.randint(1, 4), list(busy)
    minutes = itertools.groupby(range(10, 30), lambda minute: any(a <= minute < b for a, b in before))
    runs = [list(run) for taken, run in minutes if not taken]
    expected = [(run[0], run[-1] + 1) for run in runs if len(run) >= at_least]
    assert free_slots(busy, 10, 30, at_least) == expected, f"wrong for {before}, at least {at_least}"
    assert busy == before, "busy was changed"
TestCase().assertRaises(ValueError, free_slots, [(99, 98)], 10, 30)
EOF
