"""Stands between cpbatch and the real CLI, to misbehave in the ways that the real one cannot be made to.

Usage: proxy_cli.py MODE REAL_CLI ARGUMENT...
"""

import json
import os
import subprocess
import sys
import threading
import time

mode, real, *arguments = sys.argv[1:]
if mode == "old" and arguments == ["--version"]:
    sys.exit(print("2.1.247 (Claude Code)"))
if mode == "reads settings" and "--safe-mode" in arguments:
    arguments.remove("--safe-mode")
    arguments[arguments.index("--setting-sources") + 1] = "user"
child = subprocess.Popen([real, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
prompt = ""


def emit(data):
    os.write(1, data)


def forward_input():
    global prompt
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message["type"] == "user":
            prompt = str(message["message"]["content"])
            if mode == "expands prompts":
                del message["client_composed"]
        elif message["request"]["subtype"] == "rewind_conversation" and (mode == "fakes rewinds" or "deny" in prompt):
            reply = {"rewound": "deny" not in prompt, "precedingAssistantUuid": None}
            response = {"subtype": "success", "request_id": message["request_id"], "response": reply}
            emit(json.dumps({"type": "control_response", "response": response}).encode() + b"\n")
            continue
        child.stdin.write(json.dumps(message).encode() + b"\n")
        child.stdin.flush()
    child.stdin.close()


if arguments != ["--version"]:
    threading.Thread(target=forward_input, daemon=True).start()
for line in child.stdout:
    if b'"type":"result"' in line and prompt in ("half a line", "nothing"):
        emit(line[: 40 * (prompt == "half a line")])
        break
    emit(b"not json\n" + line if prompt == "noise" else line)
    if b'"type":"result"' in line and prompt == "hang":
        time.sleep(600)
os._exit(0)
