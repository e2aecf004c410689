# This kind exists only once the server has made its CRD.
apiVersion: warden.example.com/v1
kind: Ban
metadata: {name: password}
