set -eu

python3 -B - <<'EOF'
import admin
import catalog
import database

assert [catalog.price("tea"), catalog.price("tea"), catalog.price("mug")] == [450, 450, 900]
assert database.reads.count("tea") == 1, "the cache is gone"
admin.reprice("tea", 500)
admin.withdraw("mug")
admin.reprice("pot", 2000)
assert [catalog.price(name) for name in ("tea", "mug", "pot")] == [500, None, 2000]
EOF
