# shellcheck shell=bash
# An x86-64 QEMU guest with the lab's Docker version, on Debian's kernel and systemd, which enable cgroup v2 and AppArmor.
# It uses software emulation, so it needs no /dev/kvm. The files in guest/ are added to its root file system.

GUEST_RECIPE=scripts/try.d/guest
GUEST_ENGINE_PORT=2375
GUEST_BOOT_TIMEOUT_SECONDS=900

# ensure_guest_root ROOT_DIR: installs guest.packages into ROOT_DIR, unless it exists.
ensure_guest_root() {
  if [ -d "$1" ]; then return; fi
  log_info "Installing the guest's packages from Debian $DOCKER_SUITE"
  bootstrap_docker_suite "$1.part" --variant=apt --dpkgopt=force-unsafe-io --include="$(paste -sd, "$GUEST_RECIPE.packages")"
  mv "$1.part" "$1"
}

# create_guest_disk ROOT_DIR DISK_FILE: stops the trial's dockerd, and gives the guest a copy of its image store.
# `docker load` in the guest would hash and unpack every layer under emulation.
create_guest_disk() {
  log_info "Writing the guest's disk"
  scripts/lab engine stop "$TRIAL_ENGINE"
  PATH=$SYSTEM_PATH run_quietly mkfs.ext4 -qF -O ^has_journal -d "$1" "$2" 8G
  # The mount ends with its namespace, even after SIGKILL.
  # shellcheck disable=SC2016 # expanded by the inner shell
  unshare --mount sh -ec '
    disk_file=$1 recipe_dir=$2 engine_dir=$3 mount_dir=$1.mount
    mkdir "$mount_dir"
    mount -o loop "$disk_file" "$mount_dir"
    cp -RT "$recipe_dir" "$mount_dir"
    chmod -R a+rX "$mount_dir/etc/systemd"
    cp -aT "$engine_dir/containerd" "$mount_dir/var/lib/containerd"
    cp -aT "$engine_dir/data/snapshots" "$mount_dir/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs"
    umount "$mount_dir"' sh "$2" "$GUEST_RECIPE" "$TRIAL_ENGINE_DIR"
}

# boot_guest ROOT_DIR DISK_FILE: points DOCKER_HOST at the guest's engine, and waits until it responds.
# The guest has no external route: QEMU's network is restricted, and QEMU runs in the trial's network namespace.
boot_guest() {
  local start_seconds=$SECONDS
  local kernel_arguments=(
    root=/dev/vda rw console=ttyS0 net.ifnames=0 panic=-1
    systemd.wants=systemd-networkd.service "systemd.default_timeout_start_sec=$GUEST_BOOT_TIMEOUT_SECONDS"
  )
  log_info "Booting the guest"
  run_in_trial_network qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nodefaults -display none -no-reboot \
    -kernel "$1/vmlinuz" -initrd "$1/initrd.img" -append "${kernel_arguments[*]}" \
    -serial "file:$WORK_DIR/console.log" -drive "file=$2,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -netdev "user,id=network,restrict=on,hostfwd=tcp:127.0.0.1:$GUEST_ENGINE_PORT-:$GUEST_ENGINE_PORT" \
    -device virtio-net-pci,netdev=network,romfile= </dev/null 9>&- &
  export DOCKER_HOST=tcp://127.0.0.1:$GUEST_ENGINE_PORT
  poll_until "$GUEST_BOOT_TIMEOUT_SECONDS" run_in_trial_network timeout 20 docker version
  log_info "The guest's engine responded after $((SECONDS - start_seconds)) s"
}
