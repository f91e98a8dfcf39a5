set -eu

cat > settings.py <<'EOF'
def parse(text):
    """Read `name=value` lines. Blank lines and lines that start with # are skipped."""
    settings = {}
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#"):
            name, value = line.split("=")
            settings[name.strip()] = value.strip()
    return settings
EOF
