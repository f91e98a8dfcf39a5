set -eu

cat > schedule.py <<'EOF'
def free_slots(busy, day_start, day_end, at_least=1):
    """The gaps in a day, as a sorted list of (start, end) tuples in minutes.

    `busy` holds (start, end) pairs, with the end not included. They come in any order, and may overlap,
    touch, or lie partly or wholly outside the day. A pair that starts where it ends takes no time and
    splits no gap. Gaps shorter than `at_least` are left out. `busy` is not changed.

    Raises ValueError if any pair ends before it starts.
    """
    if any(end < start for start, end in busy):
        raise ValueError("a pair ends before it starts")
    gaps, free_from = [], day_start
    for start, end in sorted(pair for pair in busy if pair[0] < pair[1]):
        gaps.append((free_from, min(start, day_end)))
        free_from = max(free_from, end)
    gaps.append((free_from, day_end))
    return [(start, end) for start, end in gaps if end - start >= max(at_least, 1)]
EOF
