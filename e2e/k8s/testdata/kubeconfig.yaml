apiVersion: v1
kind: Config
current-context: test
contexts:
  - name: test
    context: {cluster: test, user: test, namespace: bulkhead}
clusters:
  - name: test
    cluster: {server: "https://$NODE_ADDRESS", certificate-authority: $DIR/tls.crt}
users:
  - name: test
    user: {token: "$TOKEN"}
