set -eu

cat > orders.py <<'EOF'
from receipts import receipt


def format_cents(cents):
    return f"${cents // 100}.{cents % 100:02}"


class Order:
    def __init__(self, cents):
        self.cents = cents

    def checkout(self):
        return receipt(self)
EOF

cat > receipts.py <<'EOF'
from orders import format_cents


def receipt(order):
    return f"Paid {format_cents(order.cents)}"
EOF

cat > main.py <<'EOF'
from orders import Order

print(Order(1205).checkout())
EOF
