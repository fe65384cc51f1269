# The agent alone, to copy into an image of your own:
#
#   COPY --from=bulkhead-agent /bulkhead-agent /usr/local/bin/
#
# Build with bin/ as the context.
FROM scratch
COPY bulkhead-agent /bulkhead-agent
ENTRYPOINT ["/bulkhead-agent"]
