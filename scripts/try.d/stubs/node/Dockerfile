# Stub for node:26-bookworm, with the lockfile's packages in npm's cache. It has no compiler, so a build that needs one fails.
ARG PARENT
FROM ${PARENT}
COPY npm-cache /root/.npm
ENV npm_config_offline=true npm_config_audit=false
