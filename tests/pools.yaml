# The namespace that pools are read from. In production it belongs to EPIC, and so it is no part of webhook/deploy.
apiVersion: v1
kind: Namespace
metadata: {name: epic}
