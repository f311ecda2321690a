# shellcheck shell=sh
# Prepended to each package manager's script. The scripts run as root, with the packages as arguments.
set -eu

# require_command COMMAND HINT: exits with code 127 and prints HINT if COMMAND is not installed.
require_command() {
  command -v "$1" >/dev/null && return
  echo "the image has no $1; $2" >&2
  exit 127
}

# Sets temp_dir to a directory for this install's caches. The image's cache directories can belong to a user, who could
# not write to files that root created there.
create_temp_directory() {
  temp_dir=$(mktemp -d)
  trap 'rm -rf "$temp_dir"' EXIT
}
