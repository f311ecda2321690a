# The default lab image, with a non-root user.
ARG PARENT
FROM ${PARENT}
RUN useradd --uid 1000 --user-group --create-home --shell /bin/bash agent
USER 1000
