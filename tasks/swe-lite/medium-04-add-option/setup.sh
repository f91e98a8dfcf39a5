set -eu

cat > tally.py <<'EOF'
import argparse
import sys
from collections import Counter

parser = argparse.ArgumentParser(description="Count the words on standard input.")
parser.add_argument("--top", type=int, help="show only this many")
options = parser.parse_args()

counts = Counter(sys.stdin.read().lower().split()).most_common(options.top)
for word, count in counts:
    print(count, word)
EOF
