# A sandbox that needs no supervisor: any base image, with the agent as PID 1.
ARG BASE=debian:bookworm-slim
ARG AGENT=bulkhead-agent
FROM ${AGENT} AS agent

FROM ${BASE}
COPY --from=agent /bulkhead-agent /usr/local/bin/
ENV LANG=C.UTF-8
WORKDIR /workspace
# 37 is SIGRTMIN+3. The agent cannot tell `docker stop` from a stray `kill 1`
# by the sender, so it stops on a signal that nobody sends by mistake.
STOPSIGNAL 37
ENTRYPOINT ["/usr/local/bin/bulkhead-agent", "--stop-signal", "37"]
CMD []
HEALTHCHECK --interval=15s --timeout=15s CMD ["/usr/local/bin/bulkhead-agent", "health"]
