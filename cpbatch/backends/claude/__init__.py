"""Answers from the user's own `claude` program. `docs/isolation.md` gives the reason for each measure here."""
