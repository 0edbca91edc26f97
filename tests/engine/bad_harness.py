"""A harness that goes wrong in the way that its first argument names, on the verb that its second names."""

import json
import subprocess
import sys
import time

mode, trigger = sys.argv[1:3]
HELLO = {"name": "bad", "version": "0", "profiles": ["queue"]}

for line in sys.stdin:
    request = json.loads(line)
    reply = {"id": request["id"], "ok": True, **HELLO}
    if "." in request["op"]:
        reply = {"id": request["id"], "ok": False, "error": "unsupported"}
    if request["op"] == trigger:
        print("words on stderr \x1b[2J", file=sys.stderr, flush=True)
        match mode:
            case "exits":
                sys.exit(7)
            case "hangs":
                helper = [sys.executable, "-c", "import time; time.sleep(600)", *sys.argv[3:]]
                subprocess.Popen(helper, start_new_session=True)
                time.sleep(600)
            case "logs":
                print("starting up...")
            case "wrong-id":
                reply["id"] += 1
            case "no-error":
                reply = {"id": request["id"], "ok": False}
            case "deep":
                print("[" * 100_000)
            case "floods" | "floods-stderr":
                while True:
                    print("x" * 65_536, end="", file=sys.stdout if mode == "floods" else sys.stderr)
    print(json.dumps(reply), flush=True)
