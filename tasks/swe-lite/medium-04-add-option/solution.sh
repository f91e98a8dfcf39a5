set -eu

cat > tally.py <<'EOF'
import argparse
import json
import sys
from collections import Counter

parser = argparse.ArgumentParser(description="Count the words on standard input.")
parser.add_argument("--top", type=int, help="show only this many")
parser.add_argument("--json", action="store_true", help="print one JSON object")
options = parser.parse_args()

counts = Counter(sys.stdin.read().lower().split()).most_common(options.top)
if options.json:
    print(json.dumps(dict(counts)))
else:
    for word, count in counts:
        print(count, word)
EOF
