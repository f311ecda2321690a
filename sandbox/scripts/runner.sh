# shellcheck shell=sh
# shellcheck disable=SC2034 # b_rest receives the unused fields of `read`
# The runner: starts a command at most once, detached, and records its exit. It requires output.sh and signals.sh.
#
# A run is a directory in the run journal. A worker attaches to runs that an earlier release started, so these file
# names and record types must not change:
#   claim     the state file, with one record a line. `issued` is first. The process that appends the second record,
#             `taken PID`, owns the lock and starts the command. Then follow `pid`, `timer`, `stop`, `oom`, `exit` and
#             `marked`. The file's page is already allocated, so a full tmpfs cannot prevent the `exit` record.
#   script    the script to run
#   stdin     the command's input
#   alive     a FIFO that is held open from before the lock is acquired until the run ends
#   out.N     output from byte offset N; also err.N, unless the streams are merged
#
# Variables have the prefix b_, because they share this shell with the image's environment variables.

# File descriptor 5 carries notifications. It is the channel's stderr, which is separate from a request's stderr.
exec 5>&2

b_max_segments=5

# berth_preallocate_runs DIR...: creates run directories and their FIFOs for later use.
berth_preallocate_runs() {
  umask 077
  mkdir "$@" || return
  for b_dir; do
    shift
    set -- "$@" "$b_dir/alive" "$b_dir/out" "$b_dir/err"
  done
  mkfifo "$@"
}

# berth_create_run DIR SCRIPT STDIN: writes an unclaimed run to a preallocated DIR, which only this user can enter.
# SCRIPT and STDIN are printf formats.
berth_create_run() {
  # shellcheck disable=SC2059
  [ -p "$1/err" ] && printf "$2" >"$1/script" && printf "$3" >"$1/stdin" && echo issued >"$1/claim"
}

# berth_start_run DIR END_MARKER TIMEOUT_SECONDS STREAM_MODE RESTART CWD SHELL RETAINED_BYTES
#   NAME=VALUE... -- ARGUMENT...
# Starts the run's supervisor. Does nothing unless this call acquires the run's lock.
berth_start_run() {
  b_dir=$1 b_end_marker=$2 b_timeout_seconds=$3 b_stream_mode=$4 b_restart=$5 b_cwd=$6 b_shell=$7
  # The newest segment can be empty, so the other segments must hold RETAINED_BYTES.
  b_segment_bytes=$(($8 / (b_max_segments - 1) + 65536))
  shift 8
  [ -f "$b_dir/claim" ] && [ -p "$b_dir/alive" ] || return 0
  (
    exec 9<>"$b_dir/alive" 5>&-
    # `$$` is the channel's pid, so the subshell reads its own pid from the /proc/self symlink.
    cd -P /proc/self && b_parent_pid=${PWD##*/} || exit
    berth_acquire_lock "$b_parent_pid" || exit
    # `&` would make the command ignore SIGINT, so the supervisor detaches by killing its parent.
    (
      cd / && kill -9 "$b_parent_pid"
      berth_supervise_command "$@"
    )
    :
  )
  return 0
} >/dev/null 2>&1

# berth_acquire_lock PID: succeeds for at most one caller. An append is atomic and, unlike a rename, starts no process.
# No other live process has PID, and the first read detects a dead owner that had it.
berth_acquire_lock() {
  berth_read_lock_owner && [ -z "$b_lock_owner" ] && echo "taken $1" >>"$b_dir/claim" &&
    berth_read_lock_owner && [ "$b_lock_owner" = "taken $1" ]
}

# Sets b_lock_owner to the state file's second record. Fails if the state file was deleted, even if an append has
# since recreated it.
berth_read_lock_owner() {
  b_lock_owner=''
  { read -r b_key && { read -r b_lock_owner || :; }; } <"$b_dir/claim" && [ "$b_key" = issued ]
}

# Records the output streams, runs the command (repeatedly, if b_restart is `yes`) and records its exit code.
berth_supervise_command() {
  berth_record_stream out &
  exec 3>"$b_dir/out"
  if [ "$b_stream_mode" = split ]; then
    berth_record_stream err &
    exec 4>"$b_dir/err"
  else
    exec 4>&3
  fi
  [ "$b_timeout_seconds" = 0 ] || berth_enforce_timeout &
  berth_count_oom_kills
  b_initial_oom_kills=$b_oom_kills
  while :; do
    (berth_exec_command "$@")
    b_exit_code=$?
    berth_read_state_file
    if [ "$b_restart" = no ] || [ -n "$b_stop_reason" ]; then break; fi
    echo "[berth: the service exited with code $b_exit_code; starting it again]" >&4
    sleep 1
  done
  berth_count_oom_kills
  [ "$b_oom_kills" = "$b_initial_oom_kills" ] || echo oom >>"$b_dir/claim"
  echo "exit $b_exit_code" >>"$b_dir/claim"
  berth_read_state_file
  [ -z "$b_timer_pid" ] || [ "$b_stop_reason" = timeout ] || kill -9 "$b_timer_pid"
  # A background child can hold the pipes open indefinitely. All of the command's output precedes the end marker.
  printf '\000%s' "$b_end_marker" >&3
  [ "$b_stream_mode" != split ] || printf '\000%s' "$b_end_marker" >&4
  echo marked yes >>"$b_dir/claim"
}

# berth_exec_command NAME=VALUE... -- ARGUMENT...: records the pid and replaces this subshell with the command.
berth_exec_command() {
  # Makes the OOM killer select the command rather than its supervisor.
  echo 800 >/proc/self/oom_score_adj
  exec <"$b_dir/stdin" >&3 2>&4 3>&- 4>&- 9>&-
  cd -P /proc/self && echo "pid ${PWD##*/}" >>"$b_dir/claim"
  berth_read_state_file
  [ -z "$b_stop_reason" ] || exit 143
  cd "$b_cwd" 2>/dev/null || {
    printf 'berth: cannot enter cwd %s\n' "$b_cwd" >&2
    exit 126
  }
  # The caller's variables can have any name, including b_*, so the command line is built before they are exported.
  b_argument_count=$#
  berth_find_executable bash
  b_bash=$b_executable
  berth_find_executable setsid
  while [ "$1" != -- ]; do
    set -- "$@" "$1"
    shift
    b_argument_count=$((b_argument_count - 1))
  done
  shift
  set -- "$@" -- "$b_executable"
  case $b_shell:$b_bash in
    strict:/*) set -- "$@" "$b_bash" -eo pipefail "$b_dir/script" ;;
    strict:*) set -- "$@" /bin/sh -e "$b_dir/script" ;;
    plain:/*) set -- "$@" "$b_bash" "$b_dir/script" ;;
    plain:* | posix:*) set -- "$@" /bin/sh "$b_dir/script" ;;
  esac
  while [ $((b_argument_count -= 1)) -gt 0 ]; do
    set -- "$@" "$1"
    shift
  done
  berth_exec_with_env "$@"
}

# berth_find_executable NAME: sets b_executable to NAME's path, or to ''. Capturing `command -v` would need a process.
berth_find_executable() {
  b_rest=$PATH:
  while [ -n "$b_rest" ]; do
    b_executable=${b_rest%%:*}/$1 b_rest=${b_rest#*:}
    [ ! -x "$b_executable" ] || return 0
  done
  b_executable=''
}

# berth_exec_with_env NAME=VALUE... -- SETSID PROGRAM ARGUMENT...: SETSID is empty if the image has no setsid.
berth_exec_with_env() {
  while [ "$1" != -- ]; do
    export "${1?}"
    shift
  done
  command -v -- "$3" >/dev/null || {
    printf 'berth: %s: command not found\n' "$3" >&2
    exit 127
  }
  if [ -n "$2" ]; then shift; else shift 2; fi
  exec "$@"
}

# Loads the records of the run in b_dir into variables.
berth_read_state_file() {
  b_pid='' b_tty='' b_timer_pid='' b_stop_reason='' b_recorded_exit_code='' b_has_end_marker=''
  while read -r b_key b_value; do
    case $b_key in
      pid) b_pid=$b_value ;;
      tty) b_tty=$b_value ;;
      timer) b_timer_pid=$b_value ;;
      stop) b_stop_reason=$b_value ;;
      exit) b_recorded_exit_code=$b_value ;;
      marked) b_has_end_marker=$b_value ;;
    esac
  done <"$b_dir/claim"
}

# Sets b_oom_kills to the sandbox's OOM kill count, on cgroup v2 or v1.
berth_count_oom_kills() {
  b_oom_kills=0
  for b_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r "$b_file" ] || continue
    while read -r b_key b_value; do
      [ "$b_key" != oom_kill ] || b_oom_kills=$b_value
    done <"$b_file"
  done
}

# berth_notify_on_exit DIR TOKEN: prints TOKEN on the channel's stderr when no process holds the `alive` FIFO open.
berth_notify_on_exit() {
  b_token=$2
  (
    exec >/dev/null 2>&1
    trap 'echo "$b_token" >&5' EXIT
    # Opening the FIFO for writing first prevents the open for reading from blocking.
    # shellcheck disable=SC2094
    [ -p "$1/alive" ] && exec 8<>"$1/alive" 7<"$1/alive" 8>&- && read -r b_rest <&7
  ) &
}

# berth_print_state DIR: prints `unclaimed` or the run's records. Prints nothing if the state file was deleted or the
# run was stopped before it started.
berth_print_state() {
  b_dir=$1
  [ -f "$1/claim" ] || return 0
  berth_read_lock_owner && case $b_lock_owner in
    '') echo unclaimed && return ;;
    stop*) return 0 ;;
  esac
  set --
  while read -r b_key b_value; do
    case $b_key in issued | stop | oom | exit) set -- "$@" "$b_key $b_value" ;; esac
  done <"$b_dir/claim"
  printf '%s\n' "$@"
}

# berth_delete_runs PATH...: deletes run directories and spool files in the background.
berth_delete_runs() {
  rm -rf "$@" >/dev/null 2>&1 5>&- &
}

berth_delete_file() { [ ! -e "$1" ] || rm -f "$1"; }
