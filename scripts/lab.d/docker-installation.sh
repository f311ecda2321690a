# shellcheck shell=bash
# The Docker that isolated engines run. It comes from a newer Debian suite than the host's, so its packages are
# extracted into DOCKER_ROOT and not installed. Only the engines' mount namespaces have those files in /usr.

DOCKER_SUITE=forky
DOCKER_ROOT=$LAB_DIR/docker-$DOCKER_SUITE

# Adds that suite's client to PATH, if the host has no `docker` command.
add_docker_client_to_path() { has_command docker || PATH=$PATH:$DOCKER_ROOT/client; }

# Installs what isolated engines need from the host's suite, and extracts Docker unless DOCKER_ROOT exists.
install_docker() {
  local host_packages=(iproute2 procps e2fsprogs mmdebstrap)
  # If the kernel has AppArmor enabled, no container starts without apparmor_parser.
  if grep -qs Y /sys/module/apparmor/parameters/enabled; then host_packages+=(apparmor); fi
  install_debian_packages "${host_packages[@]}"
  [ -d "$DOCKER_ROOT" ] || extract_docker
}

# bootstrap_docker_suite ROOT_DIR MMDEBSTRAP_OPTION...: creates a root file system from DOCKER_SUITE.
bootstrap_docker_suite() {
  local root_dir=$1
  shift
  rm -rf "$root_dir"
  # The host's settings for the expiry of Release files apply: a mirror that serves a snapshot needs them.
  # mmdebstrap passes its pipes to dash, which supports only file descriptors up to 9, so inherited ones are closed.
  run_quietly unshare --mount mmdebstrap --mode=root "$@" \
    --aptopt='Acquire::Languages "none"' \
    --aptopt="Acquire::Retries \"3\"; $(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" \
    "$DOCKER_SUITE" "$root_dir" 3>&- 4>&- 5>&- 6>&- 7>&- 8>&-
}

extract_docker() {
  local partial_root=$DOCKER_ROOT.part command_name
  log_info "Fetching Docker from Debian $DOCKER_SUITE"
  bootstrap_docker_suite "$partial_root" --variant=extract --include=docker.io,docker-cli,iptables
  # The iptables package creates these links in a maintainer script, which extraction does not run.
  for command_name in ip{,6}tables{,-save,-restore}; do
    ln -s xtables-nft-multi "$partial_root/usr/sbin/$command_name"
  done
  # The client runs in the host's mount namespace, so it is started through its own suite's dynamic linker.
  install -D /dev/stdin "$partial_root/client/docker" <<'SCRIPT'
#!/bin/sh
usr=${0%/*}/../usr
for linker in "$usr"/lib/*/ld-linux-*; do exec "$linker" --library-path "${linker%/*}" "$usr/bin/docker" "$@"; done
SCRIPT
  mv "$partial_root" "$DOCKER_ROOT"
}
