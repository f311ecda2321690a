# shellcheck shell=bash source-path=SCRIPTDIR/..
# What the trials (scripts/try-*) share: an isolated engine, a temporary directory, tools and assertions.

scripts_dir=$(dirname "${BASH_SOURCE[0]}")/..
source "$scripts_dir/lib/common.sh"
source "$scripts_dir/lib/isolated-engine.sh"
source "$scripts_dir/lib/images.sh"
source "$scripts_dir/lib/jobs.sh"
source "$scripts_dir/lab.d/deb-packages.sh"
source "$scripts_dir/lab.d/docker-installation.sh"
source "$scripts_dir/lab.d/engine.sh"
source "$scripts_dir/lab.d/images.sh"
source "$scripts_dir/lab.d/processes.sh"
source "$scripts_dir/try.d/session.sh"

# start_trial ENGINE_NAME [--keep-images]: starts an extra lab engine, points DOCKER_HOST at it, and sets WORK_DIR to
# an empty directory. Trials with the same ENGINE_NAME share their images, and run one at a time.
start_trial() {
  local lab_exports
  TRIAL_ENGINE=$1 TRIAL_ENGINE_DIR=$LAB_DIR/engines/$1
  shift
  case "$*" in "" | --keep-images) KEEP_IMAGES=$* ;; *) exit_with_error "Usage: $0 [--keep-images]" ;; esac
  is_root_on_debian || exit_with_error "The isolated engine needs root on Debian."
  cd "$ROOT" || exit
  [ -f dist/cli/main.js ] || exit_with_error "dist/cli/main.js does not exist; run 'npm ci && npm run build'."
  lab_exports=$(scripts/lab env)
  eval "$lab_exports"
  acquire_lock "$LAB_DIR/locks/$TRIAL_ENGINE-in-progress"
  # The lab's settings name images and hosts on its main engine, and the caller's may name another installation.
  unset "${!BERTH_DEFAULT_@}" "${!BERTH_GATEWAY_@}" "${!BERTH_ALLOWED_@}" "${!TEMPORAL_@}" \
    BERTH_API_KEY BERTH_BLOB_URL BERTH_DATABASE_URL BERTH_ENCRYPTION_KEYS BERTH_HOST BERTH_PORT
  DOCKER_HOST=$(scripts/lab engine up "$TRIAL_ENGINE")
  WORK_DIR=$(mktemp -d)
  export DOCKER_HOST DOCKER_BUILDKIT=0 BERTH_URL=http://127.0.0.1:8710
}

# Ends every process in the engine's network namespace. Deletes the engine's data, unless --keep-images was given.
stop_trial() {
  stop_jobs
  if [ -n "$KEEP_IMAGES" ]; then shut_down_engine "$TRIAL_ENGINE_DIR"; else scripts/lab engine down "$TRIAL_ENGINE"; fi
  rm -rf "$WORK_DIR"
}

# run_in_trial_network COMMAND...: runs COMMAND in the network namespace in which Berth's API is reachable.
# It is the engine's, unless TRIAL_NETNS names another.
run_in_trial_network() { nsenter --net="${TRIAL_NETNS:-$TRIAL_ENGINE_DIR/netns}" "$@"; }

# copy_lab_images TAG...: copies images from the lab's main engine to the trial's.
copy_lab_images() { docker -H "$(get_main_engine_url)" save "$@" | docker load --quiet >/dev/null; }

# add_tools_to_path PACKAGE...: installs conda-forge packages into the cache, and adds their programs to PATH.
add_tools_to_path() {
  local package
  for package in "$@"; do PATH=$(run_setup_task install-tool "$package")/bin:$PATH; done
}

# assert_equal DESCRIPTION EXPECTED ACTUAL
assert_equal() {
  [ "$2" = "$3" ] || exit_with_error "FAILED: $1: expected '$2', got '$3'."
  echo "ok: $1"
}

# assert_command_fails DESCRIPTION PATTERN COMMAND...: COMMAND must fail, with output that matches the regular expression.
assert_command_fails() {
  local description=$1 pattern=$2 output
  shift 2
  if output=$("$@" 2>&1); then exit_with_error "FAILED: $description: '$*' succeeded."; fi
  [[ $output =~ $pattern ]] || exit_with_error "FAILED: $description: expected output matching '$pattern', got '$output'."
  echo "ok: $description"
}

# query_json EXPRESSION: prints the value of a JavaScript expression, in which `json` is the parsed stdin.
query_json() { node -p "const json = JSON.parse(fs.readFileSync(0)); String($1)"; }

# poll_until TIMEOUT_SECONDS COMMAND...: runs COMMAND once a second until it succeeds. On timeout, it prints the last
# attempt's output and exits. Use it for commands that are too expensive for the polling rate of wait_until.
poll_until() {
  local timeout_seconds=$1 deadline_seconds=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline_seconds" ] || "$@" >&2 ||
      exit_with_error "FAILED: '$*' did not succeed within $timeout_seconds s."
    sleep 1
  done
}
