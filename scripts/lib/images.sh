# shellcheck shell=bash
# Builds the images that tests use, on the engine that DOCKER_HOST names. cli/setup/images.ts builds Berth's own two.
# The label RECIPE_LABEL holds the hash of the files that an image was built from.

# shellcheck disable=SC2034 # read by the scripts that source this file
SANDBOX_IMAGE=berth-sandbox:1 GATEWAY_IMAGE=berth-gateway:1
RECIPE_LABEL=berth.recipe

get_recipe_hash() { docker image inspect --format "{{index .Config.Labels \"$RECIPE_LABEL\"}}" "$1" 2>/dev/null; }

# ensure_image TAG RECIPE_HASH BUILD_FUNCTION [ARGUMENT...]: unless the image has that hash, calls
# BUILD_FUNCTION TAG LABEL [ARGUMENT...].
ensure_image() {
  local tag=$1 recipe_hash=$2 build_function=$3 start_seconds=$SECONDS
  shift 3
  if [ "$(get_recipe_hash "$tag")" = "$recipe_hash" ]; then return; fi
  log_info "Building $tag"
  "$build_function" "$tag" "$RECIPE_LABEL=$recipe_hash" "$@"
  log_info "Built $tag in $((SECONDS - start_seconds)) s"
}

# build_dockerfile TAG LABEL CONTEXT_DIR [DOCKER_BUILD_OPTION...]
build_dockerfile() {
  local tag=$1 label=$2 context_dir=$3
  shift 3
  run_quietly docker build --force-rm --tag "$tag" --label "$label" "$@" "$context_dir"
}
