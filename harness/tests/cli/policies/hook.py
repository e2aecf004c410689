"""A webhook for the tests of policies and secrets. It notes each call in calls.log."""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def passwords(secret):
    """Each value of a Secret, and the password inside a Docker config."""
    for key, value in secret.get("data", {}).items():
        text = base64.b64decode(value).decode()
        yield json.loads(text)["auths"]["r"]["password"] if key == ".dockerconfigjson" else text


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        name = request["object"]["metadata"].get("name", "")
        path = self.path.split("?")[0]
        with open("calls.log", "a") as log:
            log.write(f"{path} {name} dryRun={request['dryRun']}\n")

        status, response = 200, {"uid": request["uid"], "allowed": True}
        if request["kind"]["kind"] == "Secret":
            quoted = ", ".join(passwords(request["object"]))
            print("checking", quoted, file=sys.stderr, flush=True)
            if name == "broken":
                status, response = 422, {"input": "x" * 280 + quoted}
            elif name == "denied":
                response.update(allowed=False, status={"message": f"{quoted} is too weak"})
            else:
                response["warnings"] = [f"{quoted} is weak"]
        elif path == "/mutate" and "data" in request["object"]:
            patch = json.dumps([{"op": "add", "path": "/data/hooked", "value": "yes"}])
            response.update(patchType="JSONPatch", patch=base64.b64encode(patch.encode()).decode())
        body = json.dumps({**review, "response": response}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if len(sys.argv) > 2:
    sys.exit(f"cannot log in with {sys.argv[2]}")
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
