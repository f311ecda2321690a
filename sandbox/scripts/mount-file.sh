# shellcheck shell=sh
# mount-file.sh PATH OWNER MODE: writes stdin to PATH atomically.
set -eu
if [ -d "$1" ]; then
  echo "$1 is a directory; mount_path must include the file name" >&2
  exit 1
fi
temp_file=${1%/*}/.berth-draft
trap 'rm -f "$temp_file"' EXIT
umask 077
# A large input is already spooled to disk, so it is moved rather than copied.
if [ -h "${0%/*}/stdin" ]; then mv -f "$(readlink "${0%/*}/stdin")" "$temp_file"; else cat >"$temp_file"; fi
chown "$2" "$temp_file"
chmod "$3" "$temp_file"
mv -f "$temp_file" "$1"
trap - EXIT
