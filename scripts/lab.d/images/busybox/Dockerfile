# The minimal image that Berth supports: a POSIX sh and its applets, with no bash and no libc.
ARG PARENT
FROM ${PARENT} AS files
COPY debs /debs
RUN dpkg-deb --extract /debs/busybox-static_*.deb /package \
  && install -D "$(find /package -type f -path '*/bin/busybox')" /image/bin/busybox \
  && /image/bin/busybox --list | grep -vx busybox | xargs -I{} ln -s busybox /image/bin/{} \
  && install -d -m 1777 /image/tmp \
  && install -d /image/etc \
  && echo 'root:x:0:0:root:/:/bin/sh' >/image/etc/passwd

FROM scratch
COPY --from=files /image /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["sh"]
