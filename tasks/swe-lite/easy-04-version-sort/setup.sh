set -eu

cat > releases.py <<'EOF'
def latest(versions):
    """The newest of some version strings, or None if there are none."""
    return max(versions, default=None)
EOF
