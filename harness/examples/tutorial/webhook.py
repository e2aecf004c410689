"""The tutorial's webhook: it labels each Pod with a team, and refuses `latest` images.

It has the bugs that the tutorial's audit finds, so do not take it as a model.
"""

import argparse
import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

DEFAULT_TEAM = "unassigned"


def mutate(pod: Json) -> Json:
    if "team" in pod["metadata"].get("labels", {}):
        return {"allowed": True}
    patch = [{"op": "add", "path": "/metadata/labels/team", "value": DEFAULT_TEAM}]
    encoded = base64.b64encode(json.dumps(patch).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


def validate(pod: Json) -> Json:
    for container in pod["spec"]["containers"]:
        if container["image"].endswith(":latest"):
            message = f"pin the image of {container['name']} to a version"
            return {"allowed": False, "status": {"code": 403, "message": message}}
    return {"allowed": True}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        decide = mutate if self.path.startswith("/mutate") else validate
        review["response"] = {"uid": request["uid"], **decide(request["object"])}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: object) -> None:
        """Keeps a line for each request out of the log."""


class Server(ThreadingHTTPServer):
    # The default of 5 drops connections when scenarios run side by side.
    request_queue_size = 128


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--cert", required=True)
    parser.add_argument("--key", required=True)
    options = parser.parse_args()
    server = Server(("127.0.0.1", options.port), Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(options.cert, options.key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
