# shellcheck shell=bash source-path=SCRIPTDIR
# The shared start of the scripts that run a program in the lab.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$(dirname "${BASH_SOURCE[0]}")/jobs.sh"

# Runs scripts/setup, evaluates its exports, and changes to the checkout's root directory. The exports pass through
# a file, because a command substitution would defer signals for the whole duration of the setup.
enter_lab() {
  local exports_file
  cd "$ROOT" || exit
  exports_file=$(mktemp)
  # shellcheck disable=SC2094 # read only after the writer has exited
  exec 7>"$exports_file" 8<"$exports_file"
  rm "$exports_file"
  run_interruptible bash scripts/setup >&7
  eval "$(cat <&8)"
  exec 7>&- 8<&-
}

set_exit_trap stop_jobs
