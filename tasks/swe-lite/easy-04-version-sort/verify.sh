set -eu

python3 -B - <<'EOF'
from releases import latest

assert latest(["1.9.2", "1.10.0", "1.2.11"]) == "1.10.0"
assert latest(["10.0", "9.9.9"]) == "10.0"
assert latest(["2.1", "2.1.1"]) == "2.1.1"
assert latest([]) is None
EOF
