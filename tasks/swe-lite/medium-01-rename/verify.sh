set -eu

python3 -B - <<'EOF'
from billing import invoice, tax
from quote import quote

assert tax.add_tax(1000, 10) == 1100
assert not hasattr(tax, "calc") and not hasattr(invoice, "calc"), "the old name is still there"
assert invoice.calc_total([100, 200]) == 360
assert quote([100]) == [120]
EOF
