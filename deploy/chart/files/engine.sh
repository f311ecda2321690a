# shellcheck shell=sh
# The lifecycle hooks of an engine's pod:
#   engine.sh leave DRAIN_SECONDS   preStop: creates a drain request, and waits until the engine is drained
#   engine.sh arrive                postStart: removes the drain request
# The engine's workers read the request and do the draining (sandbox/providers/docker/drain-request.ts).
# The two command names are fixed. They are in the pod template, and a change to it restarts every engine.
set -eu

# These volume names are the protocol with the workers, so they are fixed.
REQUEST_VOLUME=berth-leaving
ACKNOWLEDGEMENT_VOLUME=berth-leaving-heard
DRAINED_VOLUME=berth-leaving-drained

# If no worker acknowledges the request within this time, an engine without sandboxes stops anyway.
ACKNOWLEDGEMENT_TIMEOUT_SECONDS=20
# The time after the drain deadline for removing the sandboxes of the sessions that it terminated.
REMOVAL_TIMEOUT_SECONDS=45

has_volume() { docker volume inspect "$1" >/dev/null 2>&1; }

has_sandboxes() { [ -n "$(docker ps --quiet --filter label=berth.role=sandbox)" ]; }

# request_drain DRAIN_SECONDS
request_drain() {
  start_seconds=$(date +%s)
  docker volume rm --force "$DRAINED_VOLUME"
  docker volume create --label "berth.deadline=$((start_seconds + $1))" "$REQUEST_VOLUME"
  until has_volume "$DRAINED_VOLUME"; do
    elapsed_seconds=$(($(date +%s) - start_seconds))
    if [ "$elapsed_seconds" -ge $(($1 + REMOVAL_TIMEOUT_SECONDS)) ]; then break; fi
    if [ "$elapsed_seconds" -ge "$ACKNOWLEDGEMENT_TIMEOUT_SECONDS" ] && ! has_volume "$ACKNOWLEDGEMENT_VOLUME" && ! has_sandboxes; then
      break
    fi
    sleep 1
  done
}

remove_drain_request() {
  until docker volume ls >/dev/null 2>&1; do sleep 1; done
  docker volume rm --force "$REQUEST_VOLUME"
}

case ${1:-} in
  leave) request_drain "$2" ;;
  arrive) remove_drain_request ;;
  *)
    echo "Usage: engine.sh leave DRAIN_SECONDS | arrive" >&2
    exit 2
    ;;
esac
