# shellcheck shell=bash
# Requests and checks against the running Berth at BERTH_URL.

# The session that `npm start` runs.
EXAMPLE_DIR=examples/init-script

# set_api_key KEY: curl reads the key from a file, so that it is not in a command line.
set_api_key() {
  export BERTH_API_KEY=$1
  echo "x-api-key: $1" >"$WORK_DIR/headers"
}

run_berth() { run_in_trial_network node dist/cli/main.js "$@"; }

# call_api PATH [CURL_OPTION...]
call_api() { run_in_trial_network curl -sS --fail-with-body -H @"$WORK_DIR/headers" "$BERTH_URL/v1/$1" "${@:2}"; }

# create_session CONFIG_JSON: prints the session's ID, without waiting for its setup.
create_session() { call_api sessions --json "{\"config\": $1}" | query_json json.id; }

# query_session SESSION_ID EXPRESSION [WAIT_SECONDS]: waits up to WAIT_SECONDS for the setup to end. See query_json.
query_session() { call_api "sessions/$1?wait=${3:-0}" | query_json "$2"; }

# Prints the ID of a session whose only step has started, and blocks until unblock_step is called.
start_blocked_session() {
  local session_id
  session_id=$(create_session '{"setup_commands": [
    "echo ran >> /tmp/runs; echo started; until [ -e /tmp/unblocked ]; do sleep 0.2; done; echo finished"
  ]}')
  poll_until 180 has_step_started "$session_id"
  echo "$session_id"
}

has_step_started() { run_berth logs "$1" | grep -x started; }

# unblock_step SESSION_ID DOCKER_COMMAND...: uses the engine, because Berth runs no process in a session that is not ready.
unblock_step() {
  local session_id=$1
  shift
  "$@" exec "$("$@" ps -q --filter "label=berth.session=$session_id")" touch /tmp/unblocked
}

# check_step_ran_once SESSION_ID: for a session from start_blocked_session.
check_step_ran_once() {
  assert_equal "the session is ready" ready "$(query_session "$1" json.phase 60)"
  assert_equal "the step ran once" ran "$(run_berth exec "$1" 'cat /tmp/runs')"
  assert_equal "the step's log is complete" "started finished" "$(run_berth logs "$1" | grep -xE 'started|finished' | xargs)"
}

# An upload goes from the API to a worker through the blob store. A copy goes through the worker's RPC server.
check_file_transfers() {
  local session_id
  session_id=$(run_berth up "$EXAMPLE_DIR/session.yaml" --json | query_json json.id)
  assert_equal "an uploaded file is mounted in the sandbox" \
    "$(cat "$EXAMPLE_DIR/init.sh")" "$(run_berth exec "$session_id" 'cat init.sh')"
  head -c 5000000 /dev/urandom >"$WORK_DIR/sent"
  run_berth cp "$WORK_DIR/sent" "$session_id:/tmp/file" >/dev/null
  run_berth cp "$session_id:/tmp/file" "$WORK_DIR/received" >/dev/null
  assert_equal "a 5 MB file is unchanged after a copy in and out" \
    "$(compute_sha256 <"$WORK_DIR/sent")" "$(compute_sha256 <"$WORK_DIR/received")"
  run_berth rm "$session_id" >/dev/null
}

# probe_port SESSION_ID ADDRESS PORT: prints `connected` if the sandbox can open a TCP connection, and otherwise `blocked`.
probe_port() {
  run_berth exec "$1" "if timeout 3 bash -c ': </dev/tcp/$2/$3' 2>/dev/null; then echo connected; else echo blocked; fi"
}

# get_container_address CONTAINER
get_container_address() { docker inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$1"; }
