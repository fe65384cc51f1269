# A supervisor in the cluster, with its sandboxes in the same namespace. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: bulkhead
resources:
  - rbac.yaml
  - supervisor.yaml
configMapGenerator:
  - name: bulkhead-supervisor
    files: [config.toml]
images:
  - name: bulkhead-supervisor
    newName: bulkhead-supervisor # as pushed to your registry
    newTag: latest
