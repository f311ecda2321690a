# The sandbox image, with apt, pip and npm configured to use only the test host.
ARG PARENT
FROM ${PARENT}
# Debian's slim image includes tzdata, which tests need to install.
RUN rm -rf /etc/apt/sources.list.d/* && dpkg --purge tzdata
COPY sources.list /etc/apt/
COPY pip.conf npmrc /etc/
