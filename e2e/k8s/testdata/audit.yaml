apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - level: Metadata
    users: ["system:serviceaccount:bulkhead:bulkhead-supervisor"]
