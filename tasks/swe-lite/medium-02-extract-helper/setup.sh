set -eu

cat > accounts.py <<'EOF'
def register(users, address):
    address = address.strip().lower()
    if address.count("@") != 1:
        raise ValueError("not an e-mail address")
    users[address] = "active"


def invite(users, address):
    address = address.strip().lower()
    if address.count("@") != 1:
        raise ValueError("not an e-mail address")
    users.setdefault(address, "invited")
EOF
