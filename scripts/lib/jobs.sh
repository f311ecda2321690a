# shellcheck shell=bash
# Polling, and background jobs that are terminated when their script exits.

# wait_until TIMEOUT_SECONDS COMMAND...: polls until the command succeeds, and fails on timeout.
wait_until() {
  local deadline_seconds=$((SECONDS + $1))
  shift
  until "$@"; do
    [ "$SECONDS" -lt "$deadline_seconds" ] || return 1
    sleep 0.05
  done
}

# run_in_parallel FUNCTION...: waits for all the functions, and fails if any of them failed.
run_in_parallel() {
  local function_name pid pids=() status=0
  for function_name in "$@"; do
    "$function_name" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=$?; done
  return "$status"
}

# list_process_trees PID...: prints those pids and the pids of all their descendants.
list_process_trees() {
  ps -A -o pid= -o ppid= | awk -v roots="$*" '
    function print_tree(pid,   list, count, i) {
      if (seen[pid]++) return
      print pid
      count = split(children[pid], list)
      for (i = 1; i <= count; i++) print_tree(list[i])
    }
    { children[$2] = children[$2] " " $1 }
    END { count = split(roots, list); for (i = 1; i <= count; i++) print_tree(list[i]) }'
}

# Sends SIGTERM to this shell's background jobs and their descendants.
stop_jobs() {
  local pids
  pids=$(jobs -pr)
  [ -n "$pids" ] || return 0
  # shellcheck disable=SC2046,SC2086 # one argument for each pid
  kill $(list_process_trees $pids) 2>/dev/null || true
}

# set_exit_trap COMMAND: runs the command on exit, also after a signal. A script's background jobs ignore SIGINT,
# so the command has to stop them.
set_exit_trap() {
  # shellcheck disable=SC2064 # the argument is the command
  trap "$1" EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# run_interruptible COMMAND...: bash defers a trap until its foreground command exits, but runs it during `wait`.
run_interruptible() {
  "$@" &
  wait $!
}
