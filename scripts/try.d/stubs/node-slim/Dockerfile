# Stub for node:26-bookworm-slim. The parent has Node.js in /usr/local and libatomic1, and no CA certificates.
ARG PARENT
FROM ${PARENT}
RUN useradd --uid 1000 --create-home node
