set -eu

cat > stock.py <<'EOF'
class Warehouse:
    def __init__(self):
        self.levels = {}

    def add(self, name, count):
        self.levels[name] = self.level(name) + count

    def take(self, name, count):
        if count > self.level(name):
            raise LookupError(f"not enough {name}")
        self.levels[name] = self.level(name) - count

    def level(self, name):
        return self.levels.get(name, 0)
EOF

cat > orders.py <<'EOF'
def fulfil(warehouse, order):
    """All of the order, or none of it."""
    if any(warehouse.level(name) < count for name, count in order.items()):
        return False
    for name, count in order.items():
        warehouse.take(name, count)
    return True
EOF

cat > reports.py <<'EOF'
def running_low(warehouse, below=3):
    return sorted(name for name, count in warehouse.levels.items() if count < below)
EOF

cat > restock.py <<'EOF'
from reports import running_low


def restock(warehouse, to=10):
    for name in running_low(warehouse):
        warehouse.add(name, to - warehouse.level(name))
EOF
