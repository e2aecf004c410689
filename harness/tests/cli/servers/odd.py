"""Answers in the odd way that the object's name asks for, and tells how it was called."""

import base64
import gzip
import json
import re
import shutil
import sys

from hook import serve

MARK = {"op": "add", "path": "/data/patched", "value": "yes"}
PATCHES = {
    "no-value": [MARK, {"op": "add", "path": "/metadata/finalizers"}],
    "replace-no-value": [{"op": "replace", "path": "/metadata/annotations"}],
    "replace-missing": [{"op": "replace", "path": "/data/new", "value": "yes"}],
    "negative-index": [{"op": "remove", "path": "/metadata/finalizers/-1"}],
    "test-null": [{"op": "test", "path": "/data/none", "value": None}, MARK],
    "test-fails": [{"op": "test", "path": "/data/a", "value": "other"}],
    "no-slash": [{"op": "add", "path": "x/data/patched", "value": "yes"}],
    "add-root": [{"op": "add", "path": "", "value": {}}],
    "remove-missing": [{"op": "remove", "path": "/data/none"}],
    "copy-missing": [{"op": "copy", "from": "/metadata/none", "path": "/metadata/finalizers"}],
}
asked = set()


def patching(patch):
    encoded = base64.b64encode(json.dumps(patch).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


def decide(call, request):
    name, marking = request["name"], patching([MARK])
    is_first = request["uid"] not in asked
    asked.add(request["uid"])
    if name in PATCHES:
        return patching(PATCHES[name])
    if name == "how-called":
        seen = [call.path, call.connection.announced, *sorted(map(str, call.headers.items()))]
        seen = [part for part in seen if "Content-Length" not in part]
        text = re.sub(r"svc:\d+", "svc:PORT", " ".join(seen))
        return patching([{"op": "add", "path": "/data/seen", "value": text}])
    if name.startswith("redirect-") and not call.path.startswith("/moved"):
        return call.send(int(name[-3:]), Location=f"https://{call.headers['Host']}/moved")
    if name == "redirect-loop-307":
        return call.send(307, Location="/moved")
    if name.startswith("retry-") and is_first:
        return call.send(int(name[-3:]), Retry_After="0")
    if name.startswith("status-"):
        return call.send(int(name[-3:]), call.answer(marking))
    if name == "gzip":
        return call.send(200, gzip.compress(call.answer(marking)), Content_Encoding="gzip")
    if name == "false-gzip":
        return call.send(200, call.answer(marking), Content_Encoding="gzip")
    if name == "plain-text":
        return call.send(200, call.answer(marking), Content_Type="text/plain")
    return marking


# The test's own registration needs these, to reach this server past the tap.
with open("port", "w") as file:
    file.write(sys.argv[1])
shutil.copy(f"{sys.argv[2]}/ca.crt", "ca.crt")
serve(decide)
