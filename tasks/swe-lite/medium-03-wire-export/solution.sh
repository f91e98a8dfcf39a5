set -eu
mkdir -p textkit

cat > textkit/__init__.py <<'EOF'
from textkit.case import shout, title
from textkit.slug import slugify

__all__ = ["shout", "slugify", "title"]
EOF

cat > textkit/__main__.py <<'EOF'
import sys

import textkit

COMMANDS = {"shout": textkit.shout, "slugify": textkit.slugify, "title": textkit.title}

print(COMMANDS[sys.argv[1]](sys.argv[2]))
EOF
