set -eu

python3 -B - <<'EOF'
from unittest import TestCase

import stock
from orders import fulfil
from reports import running_low
from restock import restock

assert not {"LEVELS", "add", "take", "level"} & set(vars(stock)), "the old names are still there"
north, south = stock.Warehouse(), stock.Warehouse()
north.add("tea", 5)
north.add("mug", 4)
assert not fulfil(north, {"tea": 1, "mug": 9})
assert fulfil(north, {"tea": 3})
assert (running_low(north), running_low(north, below=5), running_low(south)) == (["tea"], ["mug", "tea"], [])
restock(north)
assert [north.level("tea"), north.level("mug"), south.level("tea")] == [10, 4, 0]
TestCase().assertRaises(LookupError, south.take, "tea", 1)
EOF
