"""Correct hooks, each of which has one bug while BUG is set."""

import itertools
import os
from collections import namedtuple

import cluster

BUG = "BUG" in os.environ
Hook = namedtuple("Hook", "name phase resources operations selector decide")
ALL = {}
SAFE = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def hook(phase, resources, operations=("CREATE", "UPDATE"), selector=None):
    def register(decide):
        name = decide.__name__.replace("_", "-")
        ALL[name] = Hook(name, phase, resources, operations, selector, decide)

    return register


def is_leaving(thing):
    return "deletionTimestamp" in thing["metadata"]


def has(items, key, value):
    return any(item.get(key) == value for item in items)


def inject(pod, **fields):
    containers = pod["spec"].get("containers", [])
    if containers and not has(containers, "name", "agent"):
        containers.append({"name": "agent", "image": "agent", "securityContext": SAFE, **fields})


@hook("Mutating", ["pods"])
def injects_on_update(pod, request):
    if BUG or request["operation"] == "CREATE":
        inject(pod)


@hook("Mutating", ["pods"], ["CREATE"])
def injects_unhardened(pod, _):
    inject(pod, securityContext={} if BUG else SAFE)


TURNS = itertools.count()


@hook("Mutating", ["pods"], ["CREATE"])
def injects_in_any_order(pod, _):
    names = ["B", "A"] if BUG and next(TURNS) % 3 == 0 else ["A", "B"]
    inject(pod, env=[{"name": name, "value": "1"} for name in names])


@hook("Mutating", ["pods"], ["CREATE"])
def mounts_on_a_used_path(pod, _):
    volumes = pod["spec"].setdefault("volumes", [])
    if not has(volumes, "name", "certs"):
        volumes.append({"name": "certs", "emptyDir": {}})
    for container in pod["spec"].get("containers", []):
        mounts = container.setdefault("volumeMounts", [])
        if not (has(mounts, "name", "certs") if BUG else has(mounts, "mountPath", "/certs")):
            mounts.append({"name": "certs", "mountPath": "/certs"})


@hook("Mutating", ["pods"], ["CREATE"])
def stops_at_its_volume(pod, _):
    volumes = pod["spec"].setdefault("volumes", [])
    if not has(volumes, "name", "token"):
        volumes.append({"name": "token", "emptyDir": {}})
    elif BUG:
        return
    inject(pod)


@hook("Mutating", ["pods"], ["CREATE"])
def stops_at_its_variable(pod, _):
    volumes = pod["spec"].setdefault("volumes", [])
    if not has(volumes, "name", "token"):
        volumes.append({"name": "token", "emptyDir": {}})
    for container in pod["spec"].get("containers", []):
        if not has(container.setdefault("env", []), "name", "ROLE"):
            container["env"].append({"name": "ROLE", "value": "a"})
        elif BUG:
            continue
        if not has(container.setdefault("volumeMounts", []), "mountPath", "/token"):
            container["volumeMounts"].append({"name": "token", "mountPath": "/token"})


@hook("Mutating", ["pods"], ["CREATE"])
def counts_on_the_token(pod, _):
    volume = {"name": "cache", "emptyDir": {}}
    if "volumes" not in pod["spec"] and not BUG:
        pod["spec"]["volumes"] = [volume]
    elif not has(pod["spec"].get("volumes", []), "name", "cache"):
        return [{"op": "add", "path": "/spec/volumes/-", "value": volume}]


@hook("Mutating", ["pods"], ["CREATE"])
def appends_a_password_again(pod, _):
    for container in pod["spec"].get("containers", []):
        if BUG or not any(word.startswith("--password=") for word in container.get("args", [])):
            container.setdefault("args", []).append("--password=planted-in-the-manifests")


@hook("Mutating", ["things"])
def labels_with_a_cut_name(thing, _):
    metadata = thing["metadata"]
    name = metadata.get("name", metadata.get("generateName", "").rstrip("-"))[:63]
    metadata.setdefault("labels", {}).setdefault("thing", name if BUG else name.rstrip("-."))


@hook("Mutating", ["things"])
def overwrites_zero(thing, _):
    spec = thing.setdefault("spec", {})
    if "size" not in spec or (BUG and spec["size"] == 0):
        spec["size"] = 3


@hook("Mutating", ["things"])
def enforces_a_size(thing, _):
    """It has no bug: a value that nobody may choose is no default."""
    thing.setdefault("spec", {})["size"] = 3


@hook("Mutating", ["things"], ["CREATE"] if BUG else ["CREATE", "UPDATE"])
def labels_only_once(thing, _):
    if thing.get("spec", {}).get("colour", "").isalpha():
        thing["metadata"].setdefault("labels", {})["colour"] = thing["spec"]["colour"][:63]


@hook("Mutating", ["pods"], ["CREATE"])
def fills_in_what_is_required(pod, _):
    for container in pod["spec"].get("containers", []):
        directory = container["workingDir"] if BUG else container.get("workingDir")
        container.setdefault("image", "shell" if directory else "app")


@hook("Mutating", ["things"])
def rounds_integers(thing, _):
    if BUG and "size" in thing.get("spec", {}):
        thing["spec"]["size"] = int(float(thing["spec"]["size"]))


@hook("Mutating", ["things"])
def leaves_a_slash(thing, _):
    if "annotations" not in thing["metadata"]:
        thing["metadata"]["annotations"] = {"example.com/seen": "yes"}
    key = "example.com/seen" if BUG else "example.com~1seen"
    if "example.com/seen" not in thing["metadata"]["annotations"]:
        return [{"op": "add", "path": f"/metadata/annotations/{key}", "value": "yes"}]


@hook("Mutating", ["things"])
def restores_its_finalizer(thing, _):
    is_missing = "example.com/own" not in thing["metadata"].get("finalizers", [])
    if is_missing and (BUG or not is_leaving(thing)):
        thing["metadata"].setdefault("finalizers", []).append("example.com/own")


@hook("Validating", ["things"])
def reads_an_optional_field(thing, _):
    spec = thing.get("spec", {"colour": "blue"})
    colour = spec["colour"] if BUG and "size" in spec else spec.get("colour")
    if colour == "red" and not is_leaving(thing):
        return "red is taken"


@hook("Validating", ["things"], ["CREATE"] if BUG else ["CREATE", "UPDATE"])
def checks_creates_only(thing, _):
    if thing.get("spec", {}).get("colour") == "red" and not is_leaving(thing):
        return "red is taken"


@hook("Validating", ["things"], ["UPDATE"] if BUG else ["CREATE", "UPDATE"])
def checks_updates_only(thing, _):
    if thing.get("spec", {}).get("colour") == "red" and not is_leaving(thing):
        return "it cannot turn red"


@hook("Validating", ["thing"] if BUG else ["things"])
def names_the_singular(*_):
    pass


@hook("Validating", ["*"], ["CREATE"])
def knows_too_few_kinds(_, request):
    if BUG and request["kind"]["kind"] == "Spare":
        return "the kind Spare is not supported"


@hook("Validating", ["things", "services"] if BUG else ["things"], ["CREATE"])
def keeps_an_old_rule(_, request):
    if request["kind"]["kind"] != "Thing":
        return "invalid kind for this review"


@hook("Validating", ["things"])
def freezes_what_is_set(thing, request):
    old, new = (one.get("spec", {}).get("colour") for one in (request["oldObject"] or thing, thing))
    if old != new and (not BUG or (old and new)):
        return "its colour is immutable"


@hook("Validating", ["things"], ["CREATE"])
def reads_another_object(_, request):
    for palette in cluster.items(f"/api/v1/namespaces/{request['namespace']}/configmaps"):
        if "closed" in (palette["data"] if BUG else palette.get("data", {})):
            return "a palette is closed"


@hook("Validating", ["things"])
def judges_the_old_object(thing, request):
    judged = [thing, request["oldObject"] or {}] if BUG else [thing]
    if any(one.get("spec", {}).get("colour") == "red" for one in judged) and not is_leaving(thing):
        return "red is taken"


@hook("Validating", ["things"])
def refuses_every_update(_, request):
    if BUG and request["operation"] == "UPDATE":
        return "no"


@hook("Validating", ["things"])
def has_a_rule_for_updates(thing, request):
    is_exempt = request["operation"] == "CREATE" or (is_leaving(thing) and not BUG)
    if thing.get("spec", {}).get("colour") == "red" and not is_exempt:
        return "it cannot turn red"


@hook("Validating", ["things"])
def needs_its_reference(thing, request):
    reference = thing.get("spec", {}).get("colour")
    if reference and (BUG or not is_leaving(thing)):
        if not cluster.has(f"/api/v1/namespaces/{request['namespace']}/configmaps", reference):
            return "there is no such palette"


@hook("Validating", ["pods"] if BUG else ["pods", "pods/ephemeralcontainers"])
def checks_one_list(pod, _):
    lists = ["containers"] if BUG else ["containers", "initContainers", "ephemeralContainers"]
    for container in (item for key in lists for item in pod["spec"].get(key, [])):
        if container.get("image") == "banned" and not is_leaving(pod):
            return "that image is banned"


@hook("Validating", ["pods/*"])
def takes_an_eviction_for_a_pod(pod, request):
    if (BUG or request["kind"]["kind"] == "Pod") and len(pod["spec"]["containers"]) > 9:
        return "too many containers"


SYSTEM = ["kube-system", "kube-node-lease"]
ELSEWHERE = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": SYSTEM}


@hook("Validating", ["leases"], selector={"matchExpressions": [] if BUG else [ELSEWHERE]})
def guards_leases(*_):
    pass


def convert(pair):
    """Version 2 has a second field, which version 1 keeps in an annotation."""
    spec, annotations = pair.get("spec", {}), pair["metadata"].setdefault("annotations", {})
    if pair["apiVersion"].endswith("v1") and "second" in spec and not BUG:
        annotations["example.com/second"] = spec["second"]
    if pair["apiVersion"].endswith("v2") and "example.com/second" in annotations:
        pair.setdefault("spec", {})["second"] = annotations.pop("example.com/second")
    if pair["apiVersion"].endswith("v2") and "spec" in pair and not BUG:
        pair["spec"].setdefault("second", "")
