# shellcheck shell=sh
require_command npm "add npm to packages.apt, or use an image that has it"
create_temp_directory
# shellcheck disable=SC2154
export npm_config_cache="$temp_dir"
# npm's start-up takes as long as installing a small package, so `npm prefix` runs concurrently with the install.
prefix=$(
  npm prefix --global --no-update-notifier &
  npm install --global --no-audit --no-fund --no-update-notifier -- "$@" >&2 && wait $!
)
echo "NODE_PATH=$prefix/lib/node_modules${NODE_PATH:+:$NODE_PATH}" >"$BERTH_ENV"
case :$PATH: in *":$prefix/bin:"*) ;; *) echo "$prefix/bin" >"$BERTH_PATH" ;; esac
