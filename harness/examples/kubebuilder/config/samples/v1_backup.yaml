apiVersion: example.com/v1
kind: Backup
metadata: {name: nightly}
spec: {store: vault}
