# Stub for Temporal's three images, whose programs are not packaged. COMMAND selects the program.
ARG PARENT
FROM ${PARENT}
RUN useradd --uid 1000 --create-home temporal && ln -s /bin/busybox /usr/local/bin/wget
COPY nc temporal temporal-server temporal-sql-tool ui-server /usr/local/bin/
USER temporal
ARG COMMAND
ENV COMMAND=${COMMAND}
CMD exec $COMMAND
