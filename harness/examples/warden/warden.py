"""Refuses the ConfigMap keys that a Ban names.

Like many widely deployed webhooks, it runs only in a Pod, makes its own certificate and CRD, and
registers itself.
"""

import argparse
import base64
import json
import os
import ssl
import subprocess
import tempfile
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TLS = Path("/etc/warden/tls")
NAMESPACE = (ACCOUNT / "namespace").read_text()
GROUP = "warden.example.com"


def api(path: str, applied: Json | None = None) -> Any:
    """Reads a path, or applies an object to it."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    request = urllib.request.Request(f"https://{host}:{port}{path}")
    request.add_header("Authorization", "Bearer " + (ACCOUNT / "token").read_text())
    if applied:
        request.full_url += "?fieldManager=warden"
        request.method, request.data = "PATCH", json.dumps(applied).encode()
        request.add_header("Content-Type", "application/apply-patch+yaml")
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    with urllib.request.urlopen(request, context=trust) as reply:
        return json.load(reply)


def apply(collection: str, api_version: str, kind: str, name: str, **fields: Any) -> None:
    identity = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
    api(f"{collection}/{name}", identity | fields)


def issue_certificate() -> str:
    """Stores a new certificate in the Secret, and waits until it shows in the volume."""
    with tempfile.TemporaryDirectory() as folder:
        command = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=warden"
            f" -addext subjectAltName=DNS:warden.{NAMESPACE}.svc -keyout tls.key -out tls.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    apply(f"/api/v1/namespaces/{NAMESPACE}/secrets", "v1", "Secret", "warden-tls", data=data)
    while not all((TLS / n).exists() and (TLS / n).read_bytes() == files[n] for n in files):
        time.sleep(0.01)
    return data["tls.crt"]


def define_bans() -> None:
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": GROUP,
        "scope": "Cluster",
        "names": {"kind": "Ban", "plural": "bans"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    version = "apiextensions.k8s.io/v1"
    collection = f"/apis/{version}/customresourcedefinitions"
    apply(collection, version, "CustomResourceDefinition", f"bans.{GROUP}", spec=spec)


def register(bundle: str) -> None:
    service = {"namespace": NAMESPACE, "name": "warden", "path": "/keys"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    hook = {
        "name": f"keys.{GROUP}",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service, "caBundle": bundle},
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "rules": [rule | {"operations": ["CREATE"]}],
    }
    version = "admissionregistration.k8s.io/v1"
    collection = f"/apis/{version}/validatingwebhookconfigurations"
    apply(collection, version, "ValidatingWebhookConfiguration", "warden", webhooks=[hook])


def decide(request: Json) -> Json:
    banned = {ban["metadata"]["name"] for ban in api(f"/apis/{GROUP}/v1/bans")["items"]}
    found = sorted(banned & request["object"].get("data", {}).keys())
    print(f"{request['namespace']}/{request['name']} has {len(found)} banned keys")
    if not found:
        return {"allowed": True}
    message = f"{found[0]} is banned; ask {Path('/contact').read_text()}"
    if options.warn_only:
        return {"allowed": True, "warnings": [message]}
    return {"allowed": False, "status": {"code": 403, "message": message}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer({})

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.answer(review | {"response": {"uid": request["uid"]} | decide(request)})

    def answer(self, value: Json) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: Any) -> None:
        """Only decisions are logged."""


parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--warn-only", action="store_true")
options = parser.parse_args()

pod = api(f"/api/v1/namespaces/{NAMESPACE}/pods/{os.environ['POD_NAME']}")
print("running as", pod["metadata"]["name"])
certificate = issue_certificate()
define_bans()
register(certificate)
server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(TLS / "tls.crt", TLS / "tls.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
