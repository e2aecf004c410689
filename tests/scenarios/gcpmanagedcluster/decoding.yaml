description: Rejects ports that Go cannot decode.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge:
        spec:
          controlPlaneEndpoint: {host: example.com, port: 3000000000}
          network: {loadBalancerBackendPort: 3000000000}
    expect: {denied: "spec.controlPlaneEndpoint.port: Invalid value: 3000000000", code: 422}
