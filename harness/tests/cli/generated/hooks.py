"""Hooks for the tests of `fuzz` and `replay`. The variable BUGS names the planted ones that are on."""

import base64, hashlib, itertools, json, os, random, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BUGS = os.environ.get("BUGS", "").split()
CALLS = itertools.count(1)


class Crash(Exception):
    pass


def pods(request):
    """Has a bug in each sort of request that a fuzzer could overlook."""
    reached = {
        "update": request["operation"] == "UPDATE" and not request.get("subResource"),
        "subresource": request.get("subResource") == "ephemeralcontainers",
        "long-name": len(request.get("name", "")) > 63,
        "once": next(CALLS) == 40,
    }
    for bug in BUGS:
        if reached.get(bug):
            raise Crash(f"the {bug} bug")
    return {}


def stamp(request):
    """Adds what differs between any two calls, or between any two namespaces."""
    annotations = request["object"]["metadata"].get("annotations", {})
    added = {
        "masked": str(random.random()),
        "unmasked": str(random.random()),
        "coin": random.choice(["heads", "tails"]),
        "derived": hashlib.sha1(request["namespace"].encode()).hexdigest(),
    }
    if "object" in BUGS and "note" in request["object"].get("spec", {}):
        added["noted"] = "yes"
    patch = [{"op": "add", "path": "/metadata/annotations", "value": {**added, **annotations}}]
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}


def judge(request):
    size = request["object"]["spec"].get("size", 1)
    if "older-version" in BUGS and request["requestKind"]["version"] == "v1beta1":
        raise Crash("the older-version bug")
    if size < 0 or (size == 0 and "verdict" in BUGS):
        errors = ["size is too small", "so is the widget", "try again"]
        random.shuffle(errors)
        return {"allowed": False, "status": {"message": f"[{', '.join(errors)}]"}}
    if size > 1000:
        return {"allowed": False, "status": {"message": "huge" if "message" in BUGS else "large"}}
    return {}


def quote(request):
    """Does what a Widget's note says. A careless hook repeats a Secret in just this way."""
    note = request["object"]["spec"].get("note", "")
    if note == "crash":
        raise Crash("it was told to")
    if note.startswith("refuse"):
        return {"allowed": False, "status": {"message": f"{request['name']} says {note}"}}
    return {"warnings": ["it is old"]} if note == "warn" else {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        hook = globals()[self.path[1:].split("?")[0]]
        try:
            review["response"] = {"uid": request["uid"], "allowed": True, **hook(request)}
            status, body = 200, json.dumps(review).encode()
        except Crash as crash:
            status, body = 500, str(crash).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
