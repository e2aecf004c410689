"""Completes its registration as it starts, and writes it again in each form that it is asked to."""

from hook import REGISTRATIONS, api, deny, serve

OWN = REGISTRATIONS + "/hook"
RULE = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "resources": ["configmaps"],
    "operations": ["CREATE"],
}


def must(method, path, body=None, media="application/json"):
    code, answer = api(method, path, body, media)
    assert code < 300, answer
    return answer


def hook(path, **more):
    service = {"namespace": "default", "name": "hook", "path": path}
    return {
        "name": "hook.example.com",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service, "caBundle": "b3du"},
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "rules": [RULE],
    } | more


def whole(path, **more):
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hook"},
        "webhooks": [hook(path, **more)],
    }


def field(number, *parts):
    """One length-delimited field of a protobuf message."""
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = len(content)
    length = bytes([size]) if size < 128 else bytes([size & 127 | 128, size >> 7])
    return bytes([number << 3 | 2]) + length + content


def as_protobuf(path, version):
    service = field(1, field(1, "default"), field(2, "hook"), field(3, path))
    rule = field(1, "CREATE"), field(2, field(1, ""), field(2, "v1"), field(3, "configmaps"))
    declared = field(1, "hook.example.com"), field(2, service), field(3, *rule)
    rest = field(4, "Ignore"), field(6, "None"), field(8, "v1")
    content = field(1, field(1, "hook"), field(6, version)), field(2, *declared, *rest)
    kind = field(1, "admissionregistration.k8s.io/v1"), field(2, "ValidatingWebhookConfiguration")
    return b"k8s\0" + field(1, *kind) + field(2, *content)


def update(path):
    """Changes what it reads, as Knative's reconcilers do."""
    stored = must("GET", OWN)
    stored["webhooks"][0]["clientConfig"]["service"]["path"] = path
    stored["webhooks"][0]["rules"] = [RULE]
    return must("PUT", OWN, stored)


def write(form):
    path = "/" + form
    applying = OWN + "?fieldManager=hook", "application/apply-patch+yaml"
    if form == "json":
        patch = [{"op": "add", "path": "/webhooks/0/clientConfig/service/path", "value": path}]
        must("PATCH", OWN, patch, "application/json-patch+json")
    elif form == "merge":
        must("PATCH", OWN, {"webhooks": [hook(path)]}, "application/merge-patch+json")
    elif form == "strategic":
        changed = {"name": "hook.example.com", "clientConfig": {"service": {"path": path}}}
        must("PATCH", OWN, {"webhooks": [changed]}, "application/strategic-merge-patch+json")
    elif form == "apply":
        must("PATCH", applying[0] + "&force=true", whole(path, timeoutSeconds=29), applying[1])
    elif form == "apply-again":
        # This drops the time-out only if the field is still this manager's.
        first = must("PATCH", applying[0], whole(path), applying[1])
        assert first["webhooks"][0]["timeoutSeconds"] == 10, first
        assert must("PATCH", applying[0], whole(path), applying[1]) == first
    elif form == "protobuf":
        body = as_protobuf(path, must("GET", OWN)["metadata"]["resourceVersion"])
        must("PUT", OWN, body, "application/vnd.kubernetes.protobuf")
    elif form == "recreate":
        must("DELETE", OWN)
        must("POST", REGISTRATIONS, whole(path))


def decide(call, request):
    if request["name"].startswith("do-"):
        write(request["name"].removeprefix("do-"))
        return {"allowed": True, "warnings": ["done"]}
    return deny(f"at {call.path.split('?')[0]}.")


# The same write again must change nothing, or a reconciler would wake itself for ever.
assert update("/started") == update("/started")
serve(decide)
