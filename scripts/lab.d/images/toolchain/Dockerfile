# The compilers image, with cargo, gem and go configured to use only the test host.
ARG PARENT
FROM ${PARENT}
COPY files /
ENV GOPROXY=http://go.lab.test GOSUMDB=off
