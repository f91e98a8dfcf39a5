set -eu

cat > accounts.py <<'EOF'
def normalize_email(address):
    address = address.strip().lower()
    if address.count("@") != 1:
        raise ValueError("not an e-mail address")
    return address


def register(users, address):
    users[normalize_email(address)] = "active"


def invite(users, address):
    users.setdefault(normalize_email(address), "invited")
EOF
