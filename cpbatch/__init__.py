"""Run thousands of prompts through isolated `claude -p` processes, and get numbers you can trust."""

__version__ = "0.1.0"
