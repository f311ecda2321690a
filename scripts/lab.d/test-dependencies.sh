# shellcheck shell=bash
# The programs that tests run: PostgreSQL, MinIO (an S3 server), Helm and sshd.
# The tests that need a program are skipped if it cannot be installed, which fails CI.

SERVER_CACHE_HOME=$(dirname "$CACHE_DIR")
# As root, tests run PostgreSQL as the user nobody, who cannot read root's home directory.
if [ "$EUID" -eq 0 ]; then SERVER_CACHE_HOME=/var/cache; fi

# find_cached_bin_dir PACKAGE: fails unless scripts/tool has installed the package in SERVER_CACHE_HOME.
find_cached_bin_dir() {
  [ -f "$SERVER_CACHE_HOME/berth/tools/$1/.complete" ] && echo "$SERVER_CACHE_HOME/berth/tools/$1/bin"
}

# Prefers an installed PostgreSQL 15 or later.
find_postgres_bin_dir() {
  local bin_dir
  for bin_dir in /usr/lib/postgresql/*/bin "$(pg_config --bindir 2>/dev/null)"; do
    case $("$bin_dir/postgres" --version 2>/dev/null) in
      *"(PostgreSQL) "1[5-9].* | *"(PostgreSQL) "[2-9][0-9].*) echo "$bin_dir" && return ;;
    esac
  done
  find_cached_bin_dir postgresql
}

find_minio_bin_dir() {
  if has_command minio; then dirname "$(command -v minio)"; else find_cached_bin_dir minio-server; fi
}

# install_test_tool PACKAGE
install_test_tool() { run_setup_task install-tool "$1" >/dev/null || log_info "The tests that need $1 will be skipped"; }

install_sshd() {
  if has_command sshd || [ -x /usr/sbin/sshd ] || ! is_root_on_debian; then return; fi
  # While this file exists, Debian does not start its sshd service, at installation or at boot.
  mkdir -p /etc/ssh
  echo "Berth's tests installed openssh-server. Remove this file to let it run as a service." >/etc/ssh/sshd_not_to_be_run
  install_debian_packages openssh-server
}

ensure_test_dependencies() {
  find_postgres_bin_dir >/dev/null || XDG_CACHE_HOME=$SERVER_CACHE_HOME install_test_tool postgresql
  find_minio_bin_dir >/dev/null || XDG_CACHE_HOME=$SERVER_CACHE_HOME install_test_tool minio-server
  has_command helm || install_test_tool kubernetes-helm
  install_sshd
}
