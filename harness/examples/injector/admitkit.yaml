manifests: [deploy]
namespace:
  labels: {example.com/inject: enabled}
# One program plays two servers here, to show both ways to listen.
webhooks:
  - service: mesh/injector
    command: [python3, injector.py, "--port={port}", "--cert={certFile}", "--key={keyFile}"]
  - service: mesh/environment
    command: [python3, injector.py, "--port={port}"]
    url: "http://127.0.0.1:{port}"
