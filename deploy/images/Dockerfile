# Each of Berth's images is Debian, Node.js with npm, and one package list:
#   docker build --build-arg PACKAGES=sandbox.packages -t berth-sandbox:1 deploy/images
#   docker build --build-arg PACKAGES=gateway.packages -t berth-gateway:1 deploy/images
# The gateway image contains no Berth code: the worker copies its own version into the container.
ARG BASE_IMAGE=debian:bookworm-slim
ARG NODE_IMAGE=node:26-bookworm-slim

FROM ${NODE_IMAGE} AS node

FROM ${BASE_IMAGE}
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/include/node /usr/local/include/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm

ARG PACKAGES=sandbox.packages
COPY ${PACKAGES} /tmp/packages
COPY link-npm /tmp/link-npm
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/packages apt-get install -y --no-install-recommends \
  && apt-get clean \
  && sh /tmp/link-npm \
  && rm -rf /tmp/packages /tmp/link-npm /var/lib/apt/lists/*

# Node.js trusts the certificates in /etc/ssl/certs, as the image's other programs do.
ENV NODE_USE_SYSTEM_CA=1
ENV npm_package_config_node_gyp_devdir=/usr/local/share/node-gyp
CMD ["bash"]
