"""The run folder: its lock, its journal, the snapshot of its plan, and the files derived from them."""
