set -eu

python3 -B - <<'EOF'
from settings import parse

assert parse("url=https://example.com/?page=2") == {"url": "https://example.com/?page=2"}
assert parse("# a=b\n\ntoken = abc==\nempty=") == {"token": "abc==", "empty": ""}
EOF
