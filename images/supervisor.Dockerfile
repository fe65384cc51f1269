# The supervisor and the CLI, for a Kubernetes cluster. Build with bin/ as the context.
FROM scratch
COPY bulkhead bulkhead-supervisor bulkhead-agent /usr/bin/
USER 65532:65532
ENTRYPOINT ["/usr/bin/bulkhead-supervisor"]
