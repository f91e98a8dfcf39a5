set -eu

python3 -B - <<'EOF'
import subprocess
import sys

assert subprocess.check_output([sys.executable, "-B", "main.py"]) == b"Paid $12.05\n"
for line in ("from orders import Order, format_cents", "from receipts import receipt"):
    subprocess.run([sys.executable, "-B", "-c", line], check=True)
EOF
