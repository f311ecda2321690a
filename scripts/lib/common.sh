# shellcheck shell=bash
# Logging, locks, hashes and access to cli/setup/. Everything in scripts/lib also runs in macOS's bash 3.2.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # read by the scripts that source this file
CACHE_DIR=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/berth

log_info() { printf '==> %s\n' "$*" >&2; }

exit_with_error() {
  printf '%s\n' "$*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null 2>&1; }

is_root_on_debian() { [ "$EUID" -eq 0 ] && grep -qsx 'ID=debian' /etc/os-release; }

print_export() { printf 'export %s=%q\n' "$1" "$2"; }

# run_quietly COMMAND...: discards the command's output, but prints its tail if the command fails.
run_quietly() {
  local output status=0
  output=$("$@" 2>&1 </dev/null) || status=$?
  if [ "$status" -ne 0 ]; then printf '%s\n' "$output" | tail -n 40 >&2; fi
  return "$status"
}

require_node() { node "$ROOT/cli/setup/check-node-version.js" || exit_with_error "Install a supported Node.js, with npm, on PATH."; }

# run_setup_task TASK [ARGUMENT...]: runs a task that scripts/setup-task.ts defines.
run_setup_task() { node "$ROOT/scripts/setup-task.ts" "$@"; }

install_debian_packages() { run_setup_task install-debian-packages "$@"; }

# acquire_lock FILE: holds the lock on file descriptor 9 until this shell and its children exit, even by SIGKILL.
acquire_lock() {
  mkdir -p "$(dirname "$1")"
  exec 9>"$1"
  if has_command flock; then flock 9; else perl -e 'open(F, ">&=9") and flock(F, 2) or die $!'; fi
}

compute_sha256() { if has_command sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

hash_stdin() { compute_sha256 | cut -c1-16; }

# hash_files PATH...: hashes the names and contents of files and directories. Each PATH is relative to the checkout.
hash_files() (
  cd "$ROOT" || exit
  IFS=$'\n'
  # shellcheck disable=SC2046 # one argument for each line
  compute_sha256 $(find "$@" -type f | LC_ALL=C sort) | hash_stdin
)
