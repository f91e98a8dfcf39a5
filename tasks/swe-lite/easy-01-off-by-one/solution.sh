set -eu

cat > paging.py <<'EOF'
def page_count(total, per_page):
    return (total + per_page - 1) // per_page


def pages(results, per_page=10):
    """Split results into pages. No results give no pages."""
    return [results[n * per_page : (n + 1) * per_page] for n in range(page_count(len(results), per_page))]
EOF
