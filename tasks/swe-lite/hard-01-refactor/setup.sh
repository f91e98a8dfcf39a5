set -eu

cat > stock.py <<'EOF'
LEVELS = {}


def add(name, count):
    LEVELS[name] = level(name) + count


def take(name, count):
    if count > level(name):
        raise LookupError(f"not enough {name}")
    LEVELS[name] = level(name) - count


def level(name):
    return LEVELS.get(name, 0)
EOF

cat > orders.py <<'EOF'
import stock


def fulfil(order):
    """All of the order, or none of it."""
    if any(stock.level(name) < count for name, count in order.items()):
        return False
    for name, count in order.items():
        stock.take(name, count)
    return True
EOF

cat > reports.py <<'EOF'
from stock import LEVELS


def running_low(below=3):
    return sorted(name for name, count in LEVELS.items() if count < below)
EOF

cat > restock.py <<'EOF'
from reports import running_low
from stock import add, level


def restock(to=10):
    for name in running_low():
        add(name, to - level(name))
EOF
