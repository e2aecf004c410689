"""Serves the hooks of hooks.py, or prints their registrations.

Each hook acts only in namespaces whose label `hook` has its name, so that one audit can hold them
all and each finding has one possible culprit.
"""

import base64
import copy
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import hooks


def registration(hook):
    selector = {"matchLabels": {"hook": hook.name}}
    service = {"namespace": "hooks", "name": "server", "path": f"/{hook.name}"}
    rule = {"resources": hook.resources, "operations": hook.operations}
    declaration = {
        "name": f"{hook.name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service},
        "namespaceSelector": hook.selector or selector,
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], **rule}],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{hook.phase}WebhookConfiguration",
        "metadata": {"name": hook.name},
        "webhooks": [declaration],
    }


def admit(hook, request):
    """A validator returns its refusal. A mutator returns its patch, or edits the object."""
    edited = copy.deepcopy(request["object"])
    result = hook.decide(edited, request)
    if isinstance(result, str):
        return {"allowed": False, "status": {"code": 403, "message": result}}
    changed = [key for key in edited if edited[key] != request["object"].get(key)]
    patch = result or [{"op": "add", "path": f"/{key}", "value": edited[key]} for key in changed]
    if not patch:
        return {"allowed": True}
    encoded = base64.b64encode(json.dumps(patch).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


def convert(request):
    for item in request["objects"]:
        item["apiVersion"] = request["desiredAPIVersion"]
        hooks.convert(item)
    return {"convertedObjects": request["objects"], "result": {"status": "Success"}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        name = self.path.split("?")[0].strip("/")
        try:
            answer = convert(request) if name == "convert" else admit(hooks.ALL[name], request)
            review["response"] = {"uid": request["uid"], **answer}
            status, body = 200, json.dumps(review)
        except LookupError as error:
            status, body = 500, repr(error)
        headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}".encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if sys.argv[1] == "manifests":
    print("\n---\n".join(json.dumps(registration(hook)) for hook in hooks.ALL.values()))
else:
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
