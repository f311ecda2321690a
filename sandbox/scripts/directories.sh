# shellcheck shell=sh
# Creates the session's directories, as root. Each function is idempotent.

# berth_create_shared_directories EXPORTS_DIR SPOOL_DIR
berth_create_shared_directories() {
  # shellcheck disable=SC2174
  [ -d "$2" ] || mkdir -p -m 1777 "$1" "$2"
}

# berth_create_directory OWNER DIR HOST_MOUNT...: creates DIR and its missing parents. OWNER owns each new directory
# that is outside the host mounts.
berth_create_directory() {
  [ ! -d "$2" ] || return 0
  (b_owner=$1 b_parent_dir=${2%/*} && shift 2 && berth_create_directory "$b_owner" "${b_parent_dir:-/}" "$@") || return
  (umask 022 && mkdir -p "$2") && berth_chown_directory "$@"
}

# berth_chown_directory OWNER DIR HOST_MOUNT...: changes DIR's owner, unless DIR is inside a host mount.
berth_chown_directory() (
  b_owner=$1
  cd -P "$2" || exit
  shift 2
  for b_mount; do
    b_mount=$(cd -P "$b_mount" && pwd)
    case $PWD/ in "$b_mount"/*) exit 0 ;; esac
  done
  [ "$b_owner" = 0:0 ] || chown "$b_owner" .
)

berth_create_empty_file() { : >"$1"; }
