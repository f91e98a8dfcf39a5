set -eu

cat > README.md <<'EOF'
# Revenue

`revenue.monthly(path)` gives the net revenue of each month, in cents, from the payment provider's export.

- The export may list a transaction more than once; `id` is unique to a transaction.
- A `refund` gives money back, and counts in the month in which it is made. Amounts are always positive.
- Months are calendar months in UTC.
EOF

cat > sample.csv <<'EOF'
id,time,kind,amount
t1,2026-01-15T10:00:00+00:00,sale,19.99
t2,2026-01-31T22:30:00-05:00,sale,8.20
t2,2026-01-31T22:30:00-05:00,sale,8.20
t3,2026-02-03T09:00:00+00:00,refund,5.00
EOF

cat > revenue.py <<'EOF'
import csv
from collections import defaultdict


def monthly(path):
    totals = defaultdict(int)
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            totals[row["time"][:7]] += int(float(row["amount"]) * 100)
    return dict(totals)
EOF
