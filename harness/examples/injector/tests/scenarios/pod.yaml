apiVersion: v1
kind: Pod
metadata:
  generateName: web-
  labels: {app: web}
spec:
  containers:
    - {name: web, image: "example.com/web:1"}
