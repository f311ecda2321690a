# Stub for debian:bookworm-slim. It has no apt sources, so the packages that deploy/images lists are preinstalled.
# The parent's Node.js is removed, because deploy/images/Dockerfile has to add it.
ARG PARENT
FROM ${PARENT}
RUN rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /usr/local/*
