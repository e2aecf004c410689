"""What the tests' small servers share. Each is run as `python3 SCRIPT PORT CERTIFICATE_FOLDER`."""

import base64
import json
import os
import re
import ssl
import sys
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REGISTRATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


def setting(name):
    """One value of the kubeconfig that the harness gives this server."""
    with open(os.environ["KUBECONFIG"]) as file:
        return re.search(rf'{name}: "?([^"\s]+)', file.read())[1]


def api(method, path, body=None, media="application/json", token=None):
    """Gives the status and the body of the API server's answer."""
    # The official Python client, too, writes the scheme in lower case.
    headers = {"Authorization": "bearer " + (token or setting("token")), "Content-Type": media}
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = urllib.request.Request(setting("server") + path, data, headers, method=method)
    authority = base64.b64decode(setting("certificate-authority-data")).decode()
    trust = ssl.create_default_context(cadata=authority)
    try:
        reply = urllib.request.urlopen(request, context=trust)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    return reply.status, json.load(reply)


def deny(message):
    return {"allowed": False, "status": {"code": 403, "message": message}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.decide(self, self.review["request"])
        if response is not None:
            self.send(200, self.answer(response))

    def answer(self, response):
        response = {"uid": self.review["request"]["uid"]} | response
        return json.dumps(self.review | {"request": None, "response": response}).encode()

    def send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Type": "application/json"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def serve(decide, greet=lambda name: None):
    """`decide` gives a response, or sends its own. `greet` may give an alert for a handshake."""

    def on_hello(connection, name, _):
        connection.announced = name
        return greet(name)

    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    server.decide = decide
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{sys.argv[2]}/tls.crt", f"{sys.argv[2]}/tls.key")
    tls.sni_callback = on_hello
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
