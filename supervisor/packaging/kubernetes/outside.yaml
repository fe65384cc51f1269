# The one further right that a supervisor needs when it runs outside the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bulkhead-port-forward
  namespace: bulkhead
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bulkhead-port-forward
  namespace: bulkhead
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bulkhead-port-forward}
subjects:
  - {kind: ServiceAccount, name: bulkhead-supervisor, namespace: bulkhead}
