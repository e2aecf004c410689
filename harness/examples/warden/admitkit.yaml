manifests: [deploy]
webhooks:
  - from: Deployment/warden
    command: [python3, warden.py]
    env: {PORT: "{port}"}
profiles:
  lenient: {args: [--warn-only]}
