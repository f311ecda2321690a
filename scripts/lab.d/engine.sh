# shellcheck shell=bash
# An isolated engine: dockerd and its own containerd, in a network namespace with no external route.
# Both share a mount namespace that differs from the host's only in /usr, so bind mounts of host paths work unchanged.
# ENGINE_DIR, the first argument of each function, holds all of the engine's state.

SYSTEM_PATH=/usr/sbin:/usr/bin:/sbin:/bin

is_engine_responding() { [ -S "$1/docker.sock" ] && timeout 30 docker -H "$(get_engine_url "$1")" version >/dev/null 2>&1; }

# get_daemon_pid ENGINE_DIR DAEMON
get_daemon_pid() { cat "$1/run/$2.pid" 2>/dev/null || true; }

# is_daemon_running ENGINE_DIR DAEMON
is_daemon_running() { is_process_in_namespace "$1/netns" "$(get_daemon_pid "$1" "$2")"; }

# has_daemon_exited ENGINE_DIR DAEMON PID: the main thread can exit while other threads still hold the engine's files.
has_daemon_exited() {
  ! is_daemon_running "$1" "$2" && [ "$(find "/proc/$3/task" -maxdepth 1 2>/dev/null | wc -l)" -le 2 ]
}

# start_daemon ENGINE_DIR DAEMON COMMAND...: runs COMMAND in the engine's network namespace. It must exec the daemon.
# This uses nsenter, because `ip netns exec` remounts /sys, which hides the cgroups.
start_daemon() {
  local engine_dir=$1 daemon=$2
  shift 2
  # shellcheck disable=SC2016 # the inner shell records its own pid, then execs COMMAND
  spawn_detached "$engine_dir/$daemon.log" nsenter --net="$engine_dir/netns" env -i PATH="$SYSTEM_PATH" \
    sh -c 'echo $$ >"$0" && exec "$@"' "$engine_dir/run/$daemon.pid" "$@"
  wait_until 10 test -s "$engine_dir/run/$daemon.pid"
}

# start_engine ENGINE_DIR LIVE_RESTORE [GRAPH_DRIVER [DISK_SIZE]]: without GRAPH_DRIVER (overlay2 or btrfs), the engine
# uses the containerd image store. GRAPH_DRIVER and DISK_SIZE take effect on the engine's first start.
start_engine() {
  local engine_dir=$1 live_restore=$2 graph_driver=${3:-} disk_size=${4:-}
  if is_engine_responding "$engine_dir"; then return; fi
  mkdir -p "$engine_dir"
  [ -f "$engine_dir/graph-driver" ] || echo "$graph_driver" >"$engine_dir/graph-driver"
  # containerd outlives a stopped dockerd, as under systemd. Without containerd, all runtime state is stale.
  if ! is_daemon_running "$engine_dir" containerd; then
    kill_engine "$engine_dir"
    mkdir -p "$engine_dir/run" "$engine_dir/data"
    mount_engine_disk "$engine_dir" "$disk_size"
    start_containerd "$engine_dir"
  fi
  stop_dockerd "$engine_dir" KILL
  rm -f "$engine_dir/run/dockerd.pid" "$engine_dir/run/engine.pid" "$engine_dir/docker.sock"
  print_dockerd_config "$engine_dir" "$live_restore" >"$engine_dir/daemon.json"
  start_daemon "$engine_dir" dockerd nsenter --mount --target "$(get_daemon_pid "$engine_dir" containerd)" \
    dockerd --config-file "$engine_dir/daemon.json"
  if ! wait_until 60 has_dockerd_started_or_exited "$engine_dir" || ! is_daemon_running "$engine_dir" dockerd; then
    tail -n 20 "$engine_dir/dockerd.log" >&2
    exit_with_error "The isolated engine did not start; its logs are in $engine_dir."
  fi
}

has_dockerd_started_or_exited() { is_engine_responding "$1" || ! is_daemon_running "$1" dockerd; }

# Creates the engine's namespaces, and starts containerd in them.
start_containerd() {
  local engine_dir=$1
  touch "$engine_dir/netns"
  unshare --net="$engine_dir/netns" ip link set lo up
  print_containerd_config "$engine_dir" >"$engine_dir/containerd.toml"
  # An overlay, unlike a bind mount, keeps host paths such as /usr/local and /usr/src visible.
  # shellcheck disable=SC2016 # expanded by the inner shell
  start_daemon "$engine_dir" containerd unshare --mount --propagation slave \
    sh -c 'mount -t overlay -o "lowerdir=$0/usr:/usr" overlay /usr && exec "$@"' "$DOCKER_ROOT" \
    containerd --config "$engine_dir/containerd.toml"
  wait_until 30 test -S "$engine_dir/run/containerd.sock" ||
    exit_with_error "containerd did not start within 30 s; see $engine_dir/containerd.log."
}

# mount_engine_disk ENGINE_DIR DISK_SIZE: mounts the engine's disk image, if any, as its data-root.
# A DISK_SIZE that is not empty creates the image, unless it exists.
mount_engine_disk() {
  local engine_dir=$1 disk_size=$2 disk_image=$1/disk.img
  if [ -n "$disk_size" ] && [ ! -f "$disk_image" ]; then
    truncate -s "$disk_size" "$disk_image.part"
    if [ "$(cat "$engine_dir/graph-driver")" = btrfs ]; then
      install_debian_packages btrfs-progs
      PATH=$SYSTEM_PATH run_quietly mkfs.btrfs -qf -m single "$disk_image.part"
    else
      PATH=$SYSTEM_PATH mkfs.ext4 -qF -m 0 -i 8192 -O ^has_journal "$disk_image.part"
    fi
    mv "$disk_image.part" "$disk_image"
  fi
  if [ -f "$disk_image" ]; then mount -o loop "$disk_image" "$engine_dir/data"; fi
}

# The snapshots are the containers' file systems, so they are in the data-root, whose size --disk limits.
print_containerd_config() {
  cat <<TOML
version = 3
root = "$1/containerd"
state = "$1/run/containerd"
disabled_plugins = [
  "io.containerd.cri.v1.images",
  "io.containerd.cri.v1.runtime",
  "io.containerd.grpc.v1.cri",
  "io.containerd.internal.v1.opt",
  "io.containerd.nri.v1.nri",
]
[grpc]
address = "$1/run/containerd.sock"
[plugins."io.containerd.snapshotter.v1.overlayfs"]
root_path = "$1/data/snapshots"
TOML
}

# print_dockerd_config ENGINE_DIR LIVE_RESTORE
# The DNS address is reserved for documentation (RFC 5737), so that containers do not get the host's resolver.
print_dockerd_config() {
  local engine_dir=$1 graph_driver uses_containerd_store=true
  graph_driver=$(cat "$engine_dir/graph-driver")
  if [ -n "$graph_driver" ]; then uses_containerd_store=false; fi
  cat <<JSON
{
  "features": { "containerd-snapshotter": $uses_containerd_store },
  "storage-driver": "${graph_driver:-overlayfs}",
  "hosts": ["$(get_engine_url "$engine_dir")"],
  "containerd": "$engine_dir/run/containerd.sock",
  "data-root": "$engine_dir/data",
  "exec-root": "$engine_dir/run/docker",
  "pidfile": "$engine_dir/run/engine.pid",
  "dns": ["192.0.2.53"],
  "live-restore": $2
}
JSON
}

# stop_dockerd ENGINE_DIR SIGNAL: leaves containerd running.
stop_dockerd() {
  local pid
  is_daemon_running "$1" dockerd || return 0
  pid=$(get_daemon_pid "$1" dockerd)
  kill "-$2" "$pid" 2>/dev/null || true
  wait_until 60 has_daemon_exited "$1" dockerd "$pid" || exit_with_error "dockerd (pid $pid) did not exit within 60 s of SIG$2."
}

# Kills the engine's processes and removes its mounts, in any state. Its data is kept.
kill_engine() {
  wait_until 30 kill_namespace_processes "$1/netns" ||
    exit_with_error "Processes of the engine in $1 are still running 30 s after SIGKILL."
  unmount_below "$1"
  rm -rf "${1:?}/run" "$1/netns" "$1/docker.sock"
}

# Removes the containers through the API first, which also frees their cgroups and layers. SIGKILL alone would not.
shut_down_engine() {
  local url
  url=$(get_engine_url "$1")
  if is_engine_responding "$1"; then
    docker -H "$url" ps -aq | xargs -r timeout 60 docker -H "$url" rm -fv >/dev/null 2>&1 || true
  fi
  kill_engine "$1"
}
