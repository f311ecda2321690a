# shellcheck shell=bash
# The two test hosts: containers on the engine's default bridge.

ALLOWED_HOST=berth-lab-host
FORBIDDEN_HOST=berth-lab-forbidden

get_test_host_address() { docker container inspect --format '{{.NetworkSettings.Networks.bridge.IPAddress}}' "$1"; }

is_test_host_listening() { [ "$(docker logs "$1" 2>/dev/null)" = listening ]; }

is_test_host_current() {
  [ "$(docker container inspect --format '{{.State.Status}} {{.Image}}' "$1" 2>/dev/null)" = \
    "running $(docker image inspect --format '{{.Id}}' "$HOST_IMAGE")" ]
}

remove_test_hosts() { docker rm -f "$ALLOWED_HOST" "$FORBIDDEN_HOST" >/dev/null 2>&1 || true; }

# The hosts are always started together, because the allowed host's DNS server has the forbidden host's address.
ensure_test_hosts() {
  local host
  if ! is_test_host_current "$ALLOWED_HOST" || ! is_test_host_current "$FORBIDDEN_HOST"; then
    log_info "Starting the test hosts"
    remove_test_hosts
    run_quietly docker run --detach --name "$FORBIDDEN_HOST" "$HOST_IMAGE"
    run_quietly docker run --detach --name "$ALLOWED_HOST" \
      --env "FORBIDDEN_ADDRESS=$(get_test_host_address "$FORBIDDEN_HOST")" "$HOST_IMAGE"
  fi
  for host in "$ALLOWED_HOST" "$FORBIDDEN_HOST"; do
    wait_until 30 is_test_host_listening "$host" ||
      exit_with_error "The test host $host did not start within 30 s: $(docker logs "$host" 2>&1)"
  done
}

# read_test_host_secret FILE_NAME
read_test_host_secret() { docker exec "$ALLOWED_HOST" cat "/lab/secrets/$1"; }
