set -eu

cat > users.py <<'EOF'
def display_name(user):
    nickname = (user["profile"] or {}).get("nickname", "").strip()
    return nickname or user["email"]
EOF
