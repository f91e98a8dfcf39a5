set -eu

cat > shipping.py <<'EOF'
FREE_FROM_CENTS = 5000
STANDARD_CENTS = 499
EXPRESS_CENTS = 1299


def shipping_cents(order_cents, express=False):
    if express:
        return EXPRESS_CENTS
    return 0 if order_cents > FREE_FROM_CENTS else STANDARD_CENTS
EOF
