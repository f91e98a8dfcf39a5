set -eu

python3 -B - <<'EOF'
from cart import Cart

first = Cart()
first.add("tea", 450)
assert first.total() == 450
assert Cart().total() == 0, "a new cart is not empty"
assert Cart([("mug", 900)]).total() == 900
EOF
