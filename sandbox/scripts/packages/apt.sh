# shellcheck shell=sh
require_command apt-get "packages.apt needs an image based on Debian or Ubuntu"
# Completes an install that an earlier attempt left incomplete.
dpkg --configure -a
apt-get -q update
apt-get -q install -y --no-install-recommends \
  -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold -- "$@"
