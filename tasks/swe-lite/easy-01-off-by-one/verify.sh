set -eu

python3 -B - <<'EOF'
from paging import pages

assert pages(list(range(21)))[2:] == [[20]], "21 results need a third page"
assert len(pages(list(range(20)))) == 2, "20 results need no third page"
assert pages([]) == []
assert pages([1, 2, 3], 2) == [[1, 2], [3]]
EOF
