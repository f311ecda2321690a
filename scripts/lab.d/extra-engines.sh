# shellcheck shell=bash
# `lab engine`: additional isolated engines, for tests that need several or that inject faults into one.

# The images that every extra engine starts with.
SEED_ARCHIVE=$LAB_DIR/seed.tar

# run_engine_command ACTION NAME [OPTION...]
run_engine_command() {
  local action=${1:-} name=${2:-} handler
  case $action in
    up) handler=start_extra_engine ;;
    stop) handler=stop_extra_engine ;;
    down) handler=remove_extra_engine ;;
    *) exit_with_usage ;;
  esac
  [[ $name =~ ^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$ ]] ||
    exit_with_error "NAME must be 1 to 32 letters, digits, '-' or '_'; got '$name'."
  shift 2
  require_isolated_lab
  acquire_lock "$LAB_DIR/locks/$name"
  "$handler" "$LAB_DIR/engines/$name" "$@"
}

# start_extra_engine ENGINE_DIR [OPTION...]: prints the engine's URL.
start_extra_engine() {
  local engine_dir=$1 live_restore=false graph_driver='' disk_size=''
  shift
  while [ $# -gt 0 ]; do
    case $1 in
      --live-restore) live_restore=true ;;
      --overlay2 | --btrfs)
        [ -z "$graph_driver" ] || exit_with_error "$1 cannot be combined with --$graph_driver."
        graph_driver=${1#--}
        ;;
      --disk)
        [[ ${2:-} =~ ^[0-9]+[KMGkmg]$ ]] || exit_with_error "--disk takes a size such as 600M or 2G; got '${2:-}'."
        disk_size=$2
        shift
        ;;
      *) exit_with_usage ;;
    esac
    shift
  done
  [ "$graph_driver" != btrfs ] || [ -n "$disk_size" ] || exit_with_error "--btrfs requires --disk."
  [ -f "$engine_dir/seeded" ] || (ensure_seed_archive)
  if is_engine_responding "$engine_dir" && ! grep -q "\"live-restore\": $live_restore" "$engine_dir/daemon.json"; then
    stop_dockerd "$engine_dir" TERM
  fi
  start_engine "$engine_dir" "$live_restore" "$graph_driver" "$disk_size"
  if [ ! -f "$engine_dir/seeded" ]; then
    run_quietly docker -H "$(get_engine_url "$engine_dir")" load --input "$SEED_ARCHIVE"
    touch "$engine_dir/seeded"
  fi
  get_engine_url "$engine_dir"
}

# stop_extra_engine ENGINE_DIR [--kill]
stop_extra_engine() {
  case "${*:2}" in
    "") stop_dockerd "$1" TERM ;;
    --kill) stop_dockerd "$1" KILL ;;
    *) exit_with_usage ;;
  esac
}

# remove_extra_engine ENGINE_DIR
remove_extra_engine() {
  [ $# -eq 1 ] || exit_with_usage
  shut_down_engine "$1"
  rm -rf "$1"
}

# Saves the busybox and gateway images from the main engine, unless the archive has their current IDs.
ensure_seed_archive() {
  local image_ids
  use_isolated_engine
  ensure_images_and_hosts "$LAB_DIR" lab
  image_ids=$(docker image inspect --format '{{.Id}}' "$BUSYBOX_IMAGE" "$GATEWAY_IMAGE")
  if [ -f "$SEED_ARCHIVE" ] && [ "$image_ids" = "$(cat "$SEED_ARCHIVE.ids" 2>/dev/null)" ]; then return; fi
  docker save --output "$SEED_ARCHIVE" "$BUSYBOX_IMAGE" "$GATEWAY_IMAGE"
  echo "$image_ids" >"$SEED_ARCHIVE.ids"
}
