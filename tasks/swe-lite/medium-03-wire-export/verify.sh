set -eu

python3 -B - <<'EOF'
import subprocess
import sys

import textkit

assert textkit.slugify("Hello, World") == "hello-world"
assert sorted(textkit.__all__) == ["shout", "slugify", "title"]
assert subprocess.check_output([sys.executable, "-B", "-m", "textkit", "slugify", "A b"]) == b"a-b\n"
EOF
