set -eu

cat > money.py <<'EOF'
def format_cents(cents):
    return f"${cents // 100}.{cents % 100:02}"
EOF

cat > receipts.py <<'EOF'
from money import format_cents


def receipt(order):
    return f"Paid {format_cents(order.cents)}"
EOF

cat > orders.py <<'EOF'
from money import format_cents
from receipts import receipt

__all__ = ["Order", "format_cents"]


class Order:
    def __init__(self, cents):
        self.cents = cents

    def checkout(self):
        return receipt(self)
EOF
