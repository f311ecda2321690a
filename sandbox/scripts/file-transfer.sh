# shellcheck shell=sh
# File operations for API callers. berth_send_* and berth_receive_* each run in their own process; the other functions
# run on a shell channel. A truncated stream is indistinguishable from a complete one, so a transfer prints
# `berth-done` on stderr when it succeeds.

berth_print_path_type() {
  if [ ! -e "$1" ]; then
    case $(LC_ALL=C ls -dL "$1" 2>&1) in *"Permission denied") echo unreadable ;; *) echo absent ;; esac
  elif [ ! -r "$1" ]; then
    echo unreadable
  elif [ -d "$1" ]; then
    echo directory
  elif [ -f "$1" ]; then
    echo file
  else
    echo special
  fi
}

# berth_list_directory DIR: prints `MODE SIZE MTIME ./NAME/` for each entry. A slash is the terminator, because no name
# contains one.
berth_list_directory() {
  for b_program in find stat; do
    command -v $b_program >/dev/null || { echo "the image has no $b_program, which a listing needs" && return 1; }
  done
  cd "$1" 2>/dev/null || { echo "$1: Permission denied" && return 1; }
  # An entry that is deleted during the listing is not an error.
  find . -mindepth 1 -maxdepth 1 -exec stat -c '%f %s %Y %n/' {} + 2>/dev/null || :
}

# Runs a command until it exits or stdin closes. When the reader disconnects, stdin closes but stdout only blocks.
berth_run_until_stdin_closes() {
  exec 3<&0
  "$@" &
  b_child_pid=$!
  { read -r _ <&3; kill -9 "$b_child_pid"; } >/dev/null 2>&1 &
  wait "$b_child_pid"
  set -- $?
  kill -9 $! 2>/dev/null
  return "$1"
}

berth_send_file() { berth_run_until_stdin_closes cat "$1" && echo berth-done >&2; }

berth_send_tar() {
  cd "$1" || return
  berth_run_until_stdin_closes tar -cf - .
  # GNU tar's exit code 1 means only that a file changed while it was read.
  case $?:$(tar --version 2>/dev/null) in 0:* | 1:*GNU*) echo berth-done >&2 ;; esac
}

berth_receive_tar() { echo && mkdir -p "$1" && cd "$1" && tar -xof - && cat >/dev/null && echo berth-done >&2; }

berth_receive_temp_file() { echo && mkdir -p "${1%/*}/" && (umask 077 && cat >"$1") && echo berth-done >&2; }

# berth_commit_temp_file TEMP_FILE SIZE_BYTES PATH MODE: renames TEMP_FILE to PATH, or to its target if it is a symlink.
# An existing file keeps its mode unless MODE is set, and its owner if this user may chown.
berth_commit_temp_file() {
  [ "$(wc -c <"$1")" -eq "$2" ] || return
  b_file=$3
  [ ! -h "$3" ] || b_file=$(readlink -f "$3") || return
  if [ -e "$b_file" ] && [ ! -w "$b_file" ]; then
    echo "$3: Permission denied"
    return 1
  fi
  [ ! -e "$b_file" ] || chown "$(stat -c %u:%g "$b_file")" "$1" 2>/dev/null
  chmod "${4:-$(stat -c %a "$b_file" 2>/dev/null || echo 644)}" "$1" && mv -f "$1" "$b_file"
}
