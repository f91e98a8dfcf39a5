set -eu

python3 -B - <<'EOF'
from users import display_name

assert display_name({"email": "a@example.com", "profile": None}) == "a@example.com"
assert display_name({"email": "a@example.com", "profile": {}}) == "a@example.com"
assert display_name({"email": "a@example.com", "profile": {"nickname": " ace "}}) == "ace"
EOF
