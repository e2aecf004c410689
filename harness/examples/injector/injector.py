"""Puts a proxy in front of each Pod's containers, and then tells each container its Pod's app."""

import argparse
import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def inject(pod: Json) -> list[Json]:
    if any(container["name"] == "proxy" for container in pod["spec"]["containers"]):
        return []
    proxy = {"name": "proxy", "image": "example.com/proxy:2"}
    return [{"op": "add", "path": "/spec/containers/0", "value": proxy}]


def name_app(pod: Json) -> list[Json]:
    variable = {"name": "APP", "value": pod["metadata"].get("labels", {}).get("app", "unknown")}
    patch = []
    for index, container in enumerate(pod["spec"]["containers"]):
        path = f"/spec/containers/{index}/env"
        if "env" not in container:
            patch.append({"op": "add", "path": path, "value": [variable]})
        elif all(known["name"] != "APP" for known in container["env"]):
            patch.append({"op": "add", "path": path + "/-", "value": variable})
    return patch


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        patch = (inject if self.path.startswith("/inject") else name_app)(request["object"])
        review["response"] = {"uid": request["uid"], "allowed": True}
        if patch:
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            review["response"].update(patchType="JSONPatch", patch=encoded)
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--cert")
    parser.add_argument("--key")
    options = parser.parse_args()
    server = Server(("127.0.0.1", options.port), Handler)
    if options.cert:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(options.cert, options.key)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
