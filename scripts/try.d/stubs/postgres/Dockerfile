# Stub for postgres: Debian's server, with the official image's variables, data directory and initialization scripts.
ARG PARENT
FROM ${PARENT}
ENV PGDATA=/var/lib/postgresql/data
RUN ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ && install -d -o postgres -g postgres -m 700 "$PGDATA"
COPY entrypoint /
USER postgres
ENTRYPOINT ["/entrypoint"]
CMD ["postgres"]
