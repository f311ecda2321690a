# shellcheck shell=sh
# Queries about the sandbox's state, which run on a shell channel.

# Prints the current user's uid, gid, name and home directory, one a line.
berth_print_account() {
  while read -r b_key b_value b_rest; do
    case $b_key in Uid:) b_uid=$b_value ;; Gid:) b_gid=$b_value ;; esac
  done </proc/self/status
  b_name=''
  [ ! -r /etc/passwd ] || while IFS=: read -r b_key b_rest b_value b_rest; do
    [ "$b_value" != "$b_uid" ] || b_name=${b_name:-$b_key}
  done </etc/passwd
  printf '%s\n' "$b_uid" "$b_gid" "$b_name" "${HOME-}"
}

berth_print_account_checksums() { cksum /etc/passwd /etc/group; }

# berth_print_exports PREFIX: for each export file whose path starts with PREFIX, prints NUL, its name, a newline and
# its content.
berth_print_exports() {
  for b_file in "$1"*.env "$1"*.path; do
    if [ ! -f "$b_file" ] || [ ! -r "$b_file" ]; then continue; fi
    printf '\000%s\n' "${b_file##*/}"
    while IFS= read -r b_rest || [ -n "$b_rest" ]; do printf '%s\n' "$b_rest"; done <"$b_file"
  done
}

# berth_publish_exports PREFIX: makes the export files readable by all users, whatever the writer's umask, and prints
# them.
berth_publish_exports() {
  for b_file in "$1.env" "$1.path"; do
    [ ! -f "$b_file" ] || chmod a+r "$b_file" 2>/dev/null
  done
  berth_print_exports "$1"
}

# berth_is_disk_full DIR: succeeds if DIR's file system has less than 64 KiB available.
berth_is_disk_full() {
  df -Pk "$1" | {
    read -r b_rest && read -r b_rest b_rest b_rest b_value b_rest && [ "$b_value" -lt 64 ]
  }
}
