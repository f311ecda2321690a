# Stub for docker:dind: the lab's Docker, with the containerd image store, which is the official image's default.
# For the command `dockerd`, the official entrypoint also runs it under docker-init.
ARG PARENT
FROM ${PARENT}
COPY usr /usr
COPY daemon.json /etc/docker/
ENTRYPOINT ["docker-init", "--"]
