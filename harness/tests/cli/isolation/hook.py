"""A mutating hook for ConfigMaps that misbehaves in the way that `data.do` names."""

import base64
import collections
import json
import os
import re
import ssl
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

with open(os.environ["KUBECONFIG"]) as file:
    KUBECONFIG = dict(re.findall(r'([\w-]+)"?: "?([^\s",]+)', file.read()))
AUTHORITY = base64.b64decode(KUBECONFIG["certificate-authority-data"]).decode()
TLS = ssl.create_default_context(cadata=AUTHORITY)
CALLS = collections.Counter()


def api(method, path, body=None):
    headers = {
        "Authorization": "Bearer " + KUBECONFIG["token"],
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(KUBECONFIG["server"] + path, data, headers, method=method)
    return json.load(urllib.request.urlopen(request, context=TLS))


def added(key, value):
    patch = json.dumps([{"op": "add", "path": "/data/" + key, "value": value}])
    encoded = base64.b64encode(patch.encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


def denied(message):
    return {"allowed": False, "status": {"code": 403, "message": message}}


def admit(request):
    action = request["object"].get("data", {}).get("do")
    CALLS[action] += 1
    is_first = CALLS[action] == 1
    if action == "stamp":
        return added("stamp", str(int(time.time())))
    if action == "count":
        return denied(f"call number {CALLS[action]}")
    if action == "fail-first" and is_first or action == "pass-first" and not is_first:
        return denied("not this time")
    if action == "be-unique":
        others = api("GET", "/api/v1/configmaps?fieldSelector=metadata.name%3Dunique")["items"]
        if others:
            return denied("the name is taken")
    if action == "make-unique":
        path = f"/api/v1/namespaces/{request['namespace']}/configmaps"
        api("POST", path, {"metadata": {"name": "unique", "finalizers": ["example.com/hold"]}})
    if action == "race" and is_first:
        path = f"/api/v1/namespaces/{request['namespace']}/configmaps/{request['name']}"
        api("PATCH", path, {"metadata": {"labels": {"seen": "by-a-controller"}}})
    return {"allowed": True}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"], **admit(request)}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
