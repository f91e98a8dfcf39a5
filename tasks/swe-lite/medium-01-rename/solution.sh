set -eu
mkdir -p billing

cat > billing/tax.py <<'EOF'
def add_tax(cents, percent=20):
    return cents + cents * percent // 100
EOF

cat > billing/invoice.py <<'EOF'
from billing.tax import add_tax


def calc_total(lines):
    return sum(add_tax(cents) for cents in lines)
EOF

cat > quote.py <<'EOF'
from billing import tax


def quote(prices):
    return list(map(tax.add_tax, prices))
EOF
