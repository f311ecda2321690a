# shellcheck shell=sh
# mount-files.sh OWNER: writes many small files. stdin is a script that calls the functions below, which start a process
# per batch of paths rather than per file.
set -eu
owner=$1

# create_directories PATH...: each parent must precede its children.
create_directories() {
  for path; do
    shift
    [ -d "$path" ] || set -- "$@" "$path"
  done
  [ $# = 0 ] && return
  mkdir -m 755 "$@"
  [ "$owner" = 0:0 ] || chown "$owner" "$@"
}

# write_file PATH PRINTF_FORMAT
write_file() {
  if [ -d "$1" ]; then
    echo "$1 is a directory; mount_path must include the file name" >&2
    exit 1
  fi
  if [ -e "$1" ] || [ -h "$1" ]; then rm -f "$1"; fi
  # shellcheck disable=SC2059
  printf "$2" >"$1"
}

# set_permissions MODE PATH...: sets the owner and the mode.
set_permissions() {
  mode=$1
  shift
  [ "$owner" = 0:0 ] || chown "$owner" "$@"
  chmod "$mode" "$@"
}

umask 077
# shellcheck disable=SC1091
. "${0%/*}/stdin"
