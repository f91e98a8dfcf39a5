set -eu

python3 -B - <<'EOF'
import json
import subprocess
import sys


def tally(*arguments):
    return subprocess.check_output([sys.executable, "tally.py", *arguments], input=b"b a B")


assert json.loads(tally("--json")) == {"b": 2, "a": 1}
assert json.loads(tally("--json", "--top", "1")) == {"b": 2}
assert tally() == b"2 b\n1 a\n"
EOF
