"""Reads the cluster that KUBECONFIG names. That file has one cluster and one user."""

import base64
import functools
import json
import os
import re
import ssl
import urllib.request


@functools.cache
def connection():
    with open(os.environ["KUBECONFIG"]) as file:
        fields = dict(re.findall(r'([\w-]+)"?: "?([^\s"]+)', file.read()))
    authority = base64.b64decode(fields["certificate-authority-data"]).decode()
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
    opener.addheaders = [("Authorization", f"Bearer {fields['token']}")]
    return fields["server"], opener


def items(collection):
    server, opener = connection()
    with opener.open(server + collection) as reply:
        return json.load(reply)["items"]


def has(collection, name):
    return any(item["metadata"]["name"] == name for item in items(collection))
