# shellcheck shell=sh
# init.sh HOSTNAME RESOLV_CONF RUN_JOURNAL_DIR EXIT_MARKER: a sandbox's init process. As pid 1 it cannot be killed from
# inside the sandbox, and it reaps orphaned processes while it waits.

# Programs use /proc/1/fd/1 as a log, so it must not be the shell channel.
exec 3<&0 4>&1 5>&2 </dev/null >/dev/null 2>&1

# With networking disabled, the engine does not write these files.
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t%s\n' "$1" >/etc/hosts
echo "$1" >/etc/hostname
echo "$2" >/etc/resolv.conf

# runc gives a tmpfs the mode of its mount point if that directory exists, as it does after a restart or a commit.
[ -k "$3" ] || chmod 1777 "$3"

# The initial shell channel, which saves the worker one exec call.
(exec /bin/sh <&3 >&4 2>&5 3<&- 4>&- 5>&-)
echo "$4" >&5
exec 3<&- 4>&- 5>&-

while :; do sleep 2147483647; done
