# Keep this namespace for Bulkhead alone: the supervisor can read every Secret in it.
apiVersion: v1
kind: Namespace
metadata:
  name: bulkhead
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bulkhead-supervisor
  namespace: bulkhead
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bulkhead-supervisor
  namespace: bulkhead
rules:
  - apiGroups: [""]
    resources: [pods, secrets, persistentvolumeclaims]
    verbs: [list, watch, create, delete]
  # A Secret's annotations say whether its sandbox was started, stopped or parked.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
  # For update, which resizes a pod in place and notes the new limits on its claim.
  - apiGroups: [""]
    resources: [pods/resize, persistentvolumeclaims]
    verbs: [patch]
  # For network rules, whose helper redirects a pod's connections where Pod Security lets it.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  # For what an agent itself prints, such as a panic.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # For --network none. A policy goes with the Secret that owns it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bulkhead-supervisor
  namespace: bulkhead
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bulkhead-supervisor}
subjects:
  - {kind: ServiceAccount, name: bulkhead-supervisor, namespace: bulkhead}
