set -eu

python3 -B - <<'EOF'
from unittest import TestCase, mock

import accounts

assert accounts.normalize_email(" A@Example.com ") == "a@example.com"
TestCase().assertRaises(ValueError, accounts.normalize_email, "nobody")
users = {}
with mock.patch("accounts.normalize_email", lambda address: f"<{address}>"):
    accounts.register(users, "a")
    accounts.invite(users, "a")
    accounts.invite(users, "b")
assert users == {"<a>": "active", "<b>": "invited"}, "both must go through the helper"
EOF
