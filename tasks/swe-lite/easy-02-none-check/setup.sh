set -eu

cat > users.py <<'EOF'
def display_name(user):
    nickname = user["profile"].get("nickname", "").strip()
    return nickname or user["email"]
EOF
