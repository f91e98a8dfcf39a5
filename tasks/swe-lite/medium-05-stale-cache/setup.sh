set -eu

cat > database.py <<'EOF'
PRICES = {"tea": 450, "mug": 900}
reads = []


def read_price(name):
    reads.append(name)
    return PRICES.get(name)
EOF

cat > catalog.py <<'EOF'
import database

_cache = {}


def price(name):
    if name not in _cache:
        _cache[name] = database.read_price(name)
    return _cache[name]
EOF

cat > admin.py <<'EOF'
import database


def reprice(name, cents):
    database.PRICES[name] = cents


def withdraw(name):
    del database.PRICES[name]
EOF
