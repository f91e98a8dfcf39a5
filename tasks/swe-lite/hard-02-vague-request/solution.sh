set -eu

cat > revenue.py <<'EOF'
import csv
from collections import defaultdict
from datetime import datetime, timezone
from decimal import Decimal


def monthly(path):
    totals = defaultdict(int)
    with open(path, newline="") as file:
        for row in {row["id"]: row for row in csv.DictReader(file)}.values():
            month = datetime.fromisoformat(row["time"]).astimezone(timezone.utc).strftime("%Y-%m")
            cents = int(Decimal(row["amount"]) * 100)
            totals[month] += -cents if row["kind"] == "refund" else cents
    return dict(totals)
EOF
