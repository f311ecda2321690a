# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # it shares its variables with runner.sh
# Sends signals to a run's processes: timeouts, cancellation and terminal control.

# Stops the run after b_timeout_seconds, unless the supervisor kills the timer first.
berth_enforce_timeout() {
  exec 3>&- 4>&- 9>&-
  trap '' TERM
  sleep "$b_timeout_seconds" &
  echo "timer $!" >>"$b_dir/claim"
  berth_read_state_file
  [ -z "$b_recorded_exit_code" ] || kill -9 $!
  wait $! && berth_stop_run "$b_dir" timeout
}

# berth_stop_run DIR REASON: sends TERM to all of the run's processes, then KILL after 5 s. An unclaimed run is locked,
# so it never starts.
berth_stop_run() {
  b_dir=$1
  [ -f "$b_dir/claim" ] && [ -p "$b_dir/alive" ] || return 0
  berth_read_state_file
  # After an exit, a live process with the run's pid has reused it. Otherwise the rest of that session is the run's.
  if [ -n "$b_recorded_exit_code" ] && { [ "$2" = timeout ] || [ -e "/proc/$b_pid" ]; }; then return 0; fi
  exec 9<>"$b_dir/alive" 2>/dev/null
  [ -n "$b_recorded_exit_code" ] || echo "stop $2" >>"$b_dir/claim"
  berth_read_state_file
  [ -n "$b_pid" ] || return 0
  b_tree_pids=" $b_pid "
  berth_kill_process_tree
}

# berth_kill_orphaned_processes DIR: kills every process that commands left running, including daemons. It identifies
# them by the oom_score_adj that berth_exec_command sets. The marker file `swept` limits it to once per run, so that a
# late attempt cannot kill the next step.
berth_kill_orphaned_processes() {
  exec 2>/dev/null
  (set -C && : >"$1/swept") || return 0
  b_tree_pids=' ' b_pid=''
  for b_file in /proc/[0-9]*/oom_score_adj; do
    read -r b_value <"$b_file" || continue
    [ "$b_value" = 800 ] || continue
    b_pid=${b_file#/proc/}
    b_pid=${b_pid%/*}
    b_tree_pids="$b_tree_pids$b_pid "
  done
  [ -z "$b_pid" ] || berth_kill_process_tree
}

# Sends TERM to b_tree_pids, waits up to 5 s for them to exit, and sends KILL when this subshell exits.
berth_kill_process_tree() {
  berth_signal_process_tree TERM
  # Reading /proc/uptime needs no new process, which a sandbox at its pid limit could not start.
  read -r b_uptime b_rest </proc/uptime
  b_deadline=$((${b_uptime%.*} + 5))
  trap 'berth_signal_process_tree KILL' EXIT
  while [ "${b_uptime%.*}" -le $b_deadline ] && berth_expand_process_tree; do
    sleep 0.05 || sleep 1
    read -r b_uptime b_rest </proc/uptime
  done
}

# berth_cancel_run DIR TOKEN: stops a run in the background, then prints TOKEN on the channel's stderr.
berth_cancel_run() {
  {
    (berth_stop_run "$1" cancel)
    echo "$2" >&5
  } >/dev/null 2>&1 &
}

# berth_signal_process_tree SIGNAL
berth_signal_process_tree() {
  berth_expand_process_tree
  # shellcheck disable=SC2086
  kill -s "$1" -- "-$b_pid" $b_tree_pids
}

# Adds the children and session members of b_tree_pids to that list. Succeeds if any listed process is alive.
berth_expand_process_tree() {
  b_has_live_process=
  for b_stat_file in /proc/[0-9]*/stat /proc/[0-9]*/stat; do
    read -r b_line <"$b_stat_file" || continue
    # shellcheck disable=SC2086
    set -- "${b_line%% *}" ${b_line##*) }
    case $b_tree_pids in
      *" $1 "*) ;;
      *" $3 "* | *" $5 "*) b_tree_pids="$b_tree_pids$1 " ;;
      *) continue ;;
    esac
    [ "$2" = Z ] || b_has_live_process=yes
  done
  [ -n "$b_has_live_process" ]
}

# berth_resize_terminal DIR ROWS COLUMNS
berth_resize_terminal() {
  b_dir=$1
  berth_read_state_file
  stty rows "$2" columns "$3" <"$b_tty"
}

# berth_hang_up_terminal DIR
berth_hang_up_terminal() {
  b_dir=$1
  berth_read_state_file
  [ -n "$b_recorded_exit_code" ] || kill -s HUP "$b_pid"
}
