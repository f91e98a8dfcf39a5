set -eu

python3 -B - <<'EOF'
import tempfile

from revenue import monthly


def of(*rows):
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        print("id,time,kind,amount", *rows, sep="\n", file=file, flush=True)
        return monthly(file.name)


noon = "2026-03-10T12:00:00+00:00"
assert of(f"a,{noon},sale,0.29") == {"2026-03": 29}, "a cent is lost"
assert of(f"a,{noon},sale,1.00", f"b,{noon},sale,1.00", f"a,{noon},sale,1.00") == {"2026-03": 200}, "repeats"
assert of(f"a,{noon},sale,5.00", f"b,{noon},refund,2.00") == {"2026-03": 300}, "refunds"
assert of("a,2026-04-01T01:00:00+09:00,sale,1.00") == {"2026-03": 100}, "time zones"
EOF
