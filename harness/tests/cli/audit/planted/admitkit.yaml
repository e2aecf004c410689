# The manifests come from a command, so that findings cannot point at them.
manifests:
  - command: [python3, -B, server.py, manifests]
  - kinds.yaml
webhooks:
  - command: [python3, -B, server.py, "{port}"]
    url: "http://127.0.0.1:{port}"
    serviceAccount: hooks/server
