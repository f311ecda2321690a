# shellcheck shell=bash
# Stub images. An isolated engine cannot pull, so each stub gets the tag that Berth's deployment files name, and those
# files run unchanged. The stubs are derived from the lab's sandbox and gateway images.

STUBS_DIR=scripts/try.d/stubs
# Compose builds Berth's two images again under their own tags, so the copies of the lab's get other tags.
SANDBOX_COPY_IMAGE=stub:sandbox
GATEWAY_COPY_IMAGE=stub:gateway
SERVICES_IMAGE=stub:services
# node/containerd.toml names this tag.
PAUSE_IMAGE=stub:pause

# find_image_reference FILE REPOSITORY: prints the first REPOSITORY:TAG in FILE.
find_image_reference() { grep -om1 "$2:[0-9][0-9a-z.-]*" "$1"; }

get_engine_image() { find_image_reference deploy/chart/values.yaml docker; }

# get_service_base_image ARGUMENT_NAME: prints the default of a build argument in deploy/Dockerfile.
get_service_base_image() { sed -n "s/^ARG $1=//p" deploy/Dockerfile; }

# build_stub TAG LABEL PARENT_TAG RECIPE_DIR [POPULATE_FUNCTION [DOCKER_BUILD_OPTION...]]
# POPULATE_FUNCTION CONTEXT_DIR adds the files that are too large to commit.
build_stub() {
  local tag=$1 label=$2 parent_tag=$3 recipe_dir=$4 populate_function=${5:-true} context_dir=$WORK_DIR/context
  rm -rf "$context_dir"
  cp -r "$recipe_dir" "$context_dir"
  "$populate_function" "$context_dir"
  build_dockerfile "$tag" "$label" "$context_dir" --build-arg "PARENT=$parent_tag" "${@:6}"
}

# ensure_stub TAG PARENT_TAG STUB_NAME [POPULATE_FUNCTION [DOCKER_BUILD_OPTION...]]
ensure_stub() { ensure_derived_image "$1" "$2" "$STUBS_DIR/$3" build_stub "${@:4}"; }

add_npm_cache() {
  mkdir "$1/project"
  cp package.json package-lock.json "$1/project"
  run_quietly npm ci --prefix "$1/project" --cache "$1/npm-cache" --ignore-scripts
  rm -r "$1/project"
}

add_temporal_cli() { cp "$(command -v temporal)" "$1/temporal"; }

add_docker_files() { cp -a "$DOCKER_ROOT/usr" "$1/usr"; }

# The base images of deploy/Dockerfile.
ensure_node_stubs() {
  copy_lab_images "$SANDBOX_IMAGE" "$GATEWAY_IMAGE"
  docker tag "$SANDBOX_IMAGE" "$SANDBOX_COPY_IMAGE"
  docker tag "$GATEWAY_IMAGE" "$GATEWAY_COPY_IMAGE"
  ensure_stub "$(get_service_base_image RUNTIME_IMAGE)" "$GATEWAY_COPY_IMAGE" node-slim
  ensure_stub "$(get_service_base_image BUILD_IMAGE)" "$SANDBOX_COPY_IMAGE" node add_npm_cache \
    --label "lockfile=$(hash_files package-lock.json)"
}

ensure_compose_stubs() {
  local image_and_command
  IMAGE_SOURCE=debian ensure_derived_image "$SERVICES_IMAGE" "$SANDBOX_COPY_IMAGE" "$STUBS_DIR/services.packages" build_package_layer
  ensure_stub "$(run_setup_task get-base-image)" "$SERVICES_IMAGE" debian
  ensure_stub "$(find_image_reference docker-compose.yml 'image: postgres' | cut -d' ' -f2)" "$SERVICES_IMAGE" postgres
  for image_and_command in server=temporal-server ui=ui-server admin-tools=true; do
    ensure_stub "$(find_image_reference docker-compose.yml "temporalio/${image_and_command%=*}")" "$SERVICES_IMAGE" temporal \
      add_temporal_cli --build-arg "COMMAND=${image_and_command#*=}"
  done
}

ensure_kubernetes_stubs() {
  ensure_stub "$PAUSE_IMAGE" "$BUSYBOX_IMAGE" pause
  ensure_stub "$(get_engine_image)" "$GATEWAY_COPY_IMAGE" dind add_docker_files
}
