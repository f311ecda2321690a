# The service image: the API, the worker and the CLI. No package is compiled, and no install script runs.
#   docker build -f deploy/Dockerfile -t berth:0.1.0 .
# Both base images must use glibc: Temporal's SDK does not run on Alpine.
ARG BUILD_IMAGE=node:26-bookworm
ARG RUNTIME_IMAGE=node:26-bookworm-slim

FROM ${BUILD_IMAGE} AS dependencies
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts
# Removes Temporal's Rust sources and its binaries for other platforms, and all type declarations and source maps.
# Other files stay, because packages read them at run time: the API serves @fastify/swagger-ui/static, for example.
RUN cd node_modules \
  && find @temporalio/core-bridge/releases -mindepth 1 -maxdepth 1 ! -name "$(uname -m)-unknown-linux-gnu" -exec rm -r {} + \
  && rm -r @temporalio/core-bridge/sdk-core \
  && find . -type f \( -name '*.d.ts' -o -name '*.d.[cm]ts' -o -name '*.map' \) -delete

FROM ${BUILD_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && chmod -R a+rX dist package.json

FROM ${RUNTIME_IMAGE}
RUN ln -s /app/dist/cli/main.js /usr/local/bin/berth && install -d -o 1000 -g 1000 -m 700 /data
# Temporal's native worker verifies TLS with the system's CA certificates, which the slim image lacks.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=dependencies /app/node_modules /app/node_modules
COPY --from=build /app/package.json /app/
COPY --from=build /app/dist /app/dist
ENV NODE_ENV=production BERTH_DATA_DIR=/data
USER 1000:1000
ENTRYPOINT ["berth"]
CMD ["--help"]
