set -eu

python3 -B - <<'EOF'
from shipping import shipping_cents

assert [shipping_cents(cents) for cents in (4999, 5000, 5001)] == [499, 0, 0]
assert shipping_cents(5000, express=True) == 1299
EOF
