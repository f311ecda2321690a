# shellcheck shell=sh
# extract-artifact.sh PATH: extracts the tar archive on stdin, which Berth created and validated, into PATH.
set -eu
if ! command -v tar >/dev/null; then
  echo "the image has no tar, which an artifact needs" >&2
  exit 127
fi
cd "$1"
tar -xof -
