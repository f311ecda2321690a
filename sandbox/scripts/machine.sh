# shellcheck shell=sh
# Manages sandboxes that are directories on a machine. berth_remove_sandbox requires signals.sh.

# berth_print_machine_state ROOT: prints the boot ID, ROOT's real path, $PATH and each sandbox ID, one a line.
berth_print_machine_state() {
  (umask 077 && mkdir -p "$1") && cd -P "$1" && read -r b_boot_id </proc/sys/kernel/random/boot_id || return
  printf '%s\n' "$b_boot_id" "$PWD" "$PATH"
  for b_file in sbx_*; do [ ! -d "$b_file" ] || echo "$b_file"; done
}

# berth_create_sandbox DIR: `.berth/ledger` is RUN_JOURNAL_DIR.
berth_create_sandbox() { mkdir -p "$1/.berth/ledger" "$1/workspace"; }

# berth_remove_sandbox DIR MARKER: kills each process with MARKER in its environment, along with its children and its
# session, and deletes DIR.
berth_remove_sandbox() {
  b_tree_pids=' '
  # shellcheck disable=SC2013 # these paths contain no spaces
  for b_file in $(grep -laF "$2" /proc/[0-9]*/environ 2>/dev/null); do
    b_file=${b_file#/proc/}
    b_tree_pids="$b_tree_pids${b_file%/*} "
  done
  for b_attempt in 1 2 3 4 5 6 7 8; do
    berth_expand_process_tree 2>/dev/null || break
    # shellcheck disable=SC2086
    kill -9 $b_tree_pids 2>/dev/null
    [ "$b_attempt" = 1 ] || sleep 0.05
  done
  # Some directories are read-only, such as Go's module cache.
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }
}
