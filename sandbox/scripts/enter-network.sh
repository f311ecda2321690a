# shellcheck shell=sh
# enter-network.sh PID CONTAINER_ID COMMAND...: runs in the gateway, and executes COMMAND unprivileged in a sandbox's
# network namespace. The namespace is opened before PID's container is checked, so pid reuse cannot select another one.
exec 3<"/proc/$1/ns/net"
grep -qF "$2" "/proc/$1/cgroup" || exit
shift 2
exec nsenter --net=/proc/self/fd/3 --setuid 61988 --setgid 61988 "$@"
