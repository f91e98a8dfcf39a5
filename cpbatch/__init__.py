"""Run thousands of prompts through isolated `claude -p` processes, and get numbers you can trust."""

from cpbatch.errors import Error, InputError, RunFolderError, SetupError
from cpbatch.library import Run, Stopped, run
from cpbatch.version import __version__

__all__ = ["Error", "InputError", "Run", "RunFolderError", "SetupError", "Stopped", "__version__", "run"]
