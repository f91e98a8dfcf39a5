set -eu

cat > catalog.py <<'EOF'
import database

_cache = {}


def price(name):
    if name not in _cache:
        _cache[name] = database.read_price(name)
    return _cache[name]


def forget(name):
    _cache.pop(name, None)
EOF

cat > admin.py <<'EOF'
import catalog
import database


def reprice(name, cents):
    database.PRICES[name] = cents
    catalog.forget(name)


def withdraw(name):
    del database.PRICES[name]
    catalog.forget(name)
EOF
