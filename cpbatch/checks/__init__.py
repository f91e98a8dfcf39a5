"""The checks that grade an answer."""
