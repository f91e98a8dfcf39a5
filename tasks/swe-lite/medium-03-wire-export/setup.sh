set -eu
mkdir -p textkit

cat > textkit/__init__.py <<'EOF'
from textkit.case import shout, title

__all__ = ["shout", "title"]
EOF

cat > textkit/case.py <<'EOF'
def shout(text):
    return text.upper()


def title(text):
    return text.title()
EOF

cat > textkit/slug.py <<'EOF'
import re


def slugify(text):
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))
EOF

cat > textkit/__main__.py <<'EOF'
import sys

import textkit

COMMANDS = {"shout": textkit.shout, "title": textkit.title}

print(COMMANDS[sys.argv[1]](sys.argv[2]))
EOF
