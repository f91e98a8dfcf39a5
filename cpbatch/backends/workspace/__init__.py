"""An agent in a temporary folder, and the scripts that set the folder up and verify it."""
