# shellcheck shell=sh
require_command cargo "add cargo to packages.apt, or use an image that has it"
cargo_home=${CARGO_HOME:-$HOME/.cargo}
cargo install --root /usr/local -- "$@"
# Cargo's settings and cache share one directory, so the files that root created there get that directory's owner and
# permissions.
[ -d "$cargo_home" ] || exit 0
[ "$cargo_home" = "${CARGO_HOME-}" ] || chown "$(stat -c %u:%g "$HOME")" "$cargo_home"
chown -R "$(stat -c %u:%g "$cargo_home")" "$cargo_home"
[ -z "$(find "$cargo_home" -maxdepth 0 -perm -o+w)" ] || chmod -R a+rwX "$cargo_home"
