set -eu

cat > schedule.py <<'EOF'
def free_slots(busy, day_start, day_end, at_least=1):
    """The gaps in a day, as a sorted list of (start, end) tuples in minutes.

    `busy` holds (start, end) pairs, with the end not included. They come in any order, and may overlap,
    touch, or lie partly or wholly outside the day. A pair that starts where it ends takes no time and
    splits no gap. Gaps shorter than `at_least` are left out. `busy` is not changed.

    Raises ValueError if any pair ends before it starts.
    """
    raise NotImplementedError
EOF
