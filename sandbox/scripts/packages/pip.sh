# shellcheck shell=sh
hint="add python3-pip to packages.apt, or use an image that has it"
require_command python3 "$hint"
python3 -m pip install --no-cache-dir --progress-bar off -- "$@" || {
  exit_code=$?
  python3 -c 'import pip' 2>/dev/null || require_command pip "$hint"
  exit $exit_code
}
