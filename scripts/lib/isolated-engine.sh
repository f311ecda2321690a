# shellcheck shell=bash
# The paths and URLs of the lab's isolated engines.

LAB_DIR=${BERTH_LAB_DIR:-/var/lib/berth-lab}
# Mounts are looked up by path, so LAB_DIR must be canonical.
if is_root_on_debian; then LAB_DIR=$(realpath -m "$LAB_DIR"); fi

# get_engine_url ENGINE_DIR
get_engine_url() { echo "unix://$1/docker.sock"; }

get_main_engine_url() { get_engine_url "$LAB_DIR/main"; }
