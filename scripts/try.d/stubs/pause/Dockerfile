# Stub for the pause image of Kubernetes, whose process keeps the namespaces of a pod alive.
ARG PARENT
FROM ${PARENT}
USER 65535
ENTRYPOINT ["sleep", "infinity"]
