# shellcheck shell=bash
# The processes and mounts of an isolated engine. Linux only.

# spawn_detached LOG_FILE COMMAND...: starts a daemon without the caller's file descriptors, so it holds no pipe or lock.
spawn_detached() (
  exec </dev/null >>"$1" 2>&1
  shift
  for fd in /proc/self/fd/*; do
    fd=${fd##*/}
    if [ "$fd" -gt 2 ]; then eval "exec $fd>&-"; fi
  done
  cd / && exec setsid --fork "$@"
)

# is_process_in_namespace NETNS_FILE PID: a pid from a stale file may have been reused, but only the engine's
# processes are in its network namespace.
is_process_in_namespace() { [ -n "$2" ] && [ "/proc/$2/ns/net" -ef "$1" ]; }

# list_namespace_processes NETNS_FILE: prints the pids of the daemons and shims, and of their descendants (the containers).
list_namespace_processes() {
  local path pid pids=()
  for path in /proc/[0-9]*; do
    pid=${path#/proc/}
    if is_process_in_namespace "$1" "$pid"; then pids+=("$pid"); fi
  done
  if [ ${#pids[@]} -gt 0 ]; then list_process_trees "${pids[@]}"; fi
}

# kill_namespace_processes NETNS_FILE: sends SIGKILL, and succeeds only if there was no process left to kill.
kill_namespace_processes() {
  local pids
  pids=$(list_namespace_processes "$1")
  [ -n "$pids" ] || return 0
  # shellcheck disable=SC2086 # one argument for each pid
  kill -KILL $pids 2>/dev/null
  return 1
}

# unmount_below DIRECTORY
unmount_below() {
  local target
  findmnt -ln -o TARGET | LC_ALL=C sort -r | while read -r target; do
    case $target in "$1"/*) umount --lazy "$target" 2>/dev/null || true ;; esac
  done
}
