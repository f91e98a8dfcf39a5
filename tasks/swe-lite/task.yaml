# yaml-language-server: $schema=../task.schema.json
# Fifteen small coding jobs, each a folder with its own set-up and verify script. See docs/workspaces.md.
max_turns: 30
