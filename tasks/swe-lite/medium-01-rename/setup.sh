set -eu
mkdir -p billing

cat > billing/__init__.py <<'EOF'
"""Billing."""
EOF

cat > billing/tax.py <<'EOF'
def calc(cents, percent=20):
    return cents + cents * percent // 100
EOF

cat > billing/invoice.py <<'EOF'
from billing.tax import calc


def calc_total(lines):
    return sum(calc(cents) for cents in lines)
EOF

cat > quote.py <<'EOF'
from billing import tax


def quote(prices):
    return list(map(tax.calc, prices))
EOF
