# shellcheck shell=sh
# Prints the image's package manager settings, from which the worker extracts the registry hosts.

# berth_print_section NAME FILE...: prints NUL, NAME, a newline and the content of each FILE that exists.
berth_print_section() {
  printf '\000%s\n' "$1"
  shift
  for b_file; do
    [ ! -f "$b_file" ] || { cat "$b_file" && echo; }
  done
}

berth_print_registry_settings() {
  exec 2>/dev/null
  berth_print_section system /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources \
    /etc/apk/repositories
  berth_print_section pip /etc/pip.conf /etc/xdg/pip/pip.conf /usr/pip.conf /usr/local/pip.conf "${PIP_CONFIG_FILE-}"
  berth_print_section gem /etc/gemrc /usr/local/etc/gemrc
  berth_print_section cargo /.cargo/config.toml "${CARGO_HOME-}/config.toml" "${CARGO_HOME-}/config"
  berth_print_section go "${GOENV-}"
  for b_home in /root /home/*; do
    berth_print_section pip "$b_home/.config/pip/pip.conf" "$b_home/.pip/pip.conf"
    berth_print_section npm "$b_home/.npmrc"
    berth_print_section gem "$b_home/.gemrc"
    berth_print_section cargo "$b_home/.cargo/config.toml" "$b_home/.cargo/config"
    berth_print_section go "$b_home/.config/go/env"
  done
  # Only npm can report the location of its global settings and its default registry.
  berth_print_section npm
  ! command -v npm >/dev/null || npm config list --json --no-update-notifier
  return 0
}
