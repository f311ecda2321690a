# shellcheck shell=bash
# The lab's images. A recipe hash covers an image's own files and its parent's recipe hash.

DEFAULT_IMAGE=berth-lab-default:1
USER_IMAGE=berth-lab-user:1
BUSYBOX_IMAGE=berth-lab-busybox:1
COMPILERS_IMAGE=berth-lab-compilers:1
TOOLCHAIN_IMAGE=berth-lab-toolchain:1
HOST_IMAGE=berth-lab-host:1

RECIPES_DIR=scripts/lab.d/images

# Compiler files that no test uses. The containerd store compresses each new layer, and reads the whole image at each commit.
UNUSED_PATHS=(
  '/usr/lib/go-*/pkg/linux_*/cmd/*' '/usr/share/go-*/src/cmd/*' '/usr/share/go-*/api/*' '/usr/share/go-*/misc/*'
  '/usr/share/go-*/test/*' '/usr/lib/gcc/*/lto1' '/usr/bin/*lto-dump*' '/usr/lib/*/lib*san.*'
)

# ensure_derived_image TAG PARENT_TAG RECIPE_PATH BUILD_FUNCTION [ARGUMENT...]: unless the image is current, calls
# BUILD_FUNCTION TAG LABEL PARENT_TAG RECIPE_PATH [ARGUMENT...].
ensure_derived_image() {
  local tag=$1 parent_tag=$2 recipe_path=$3 build_function=$4 recipe_hash
  shift 4
  recipe_hash=$({ get_recipe_hash "$parent_tag" && hash_files "$recipe_path" && echo "$@"; } | hash_stdin)
  ensure_image "$tag" "$recipe_hash" "$build_function" "$parent_tag" "$ROOT/$recipe_path" "$@"
}

# build_layer TAG LABEL PARENT_TAG RECIPE_DIR [PACKAGE...]: builds the Dockerfile, with the packages' .deb files in debs/.
build_layer() {
  local tag=$1 label=$2 parent_tag=$3 context_dir
  context_dir=$(mktemp -d)
  cp -R "$4/." "$context_dir"
  # The image's files must be readable by every user, regardless of the checkout's umask.
  chmod -R u+rwX,go=rX "$context_dir"
  shift 4
  if [ $# -gt 0 ]; then download_debs "$context_dir/debs" download "$@"; fi
  build_dockerfile "$tag" "$label" "$context_dir" --network none --build-arg "PARENT=$parent_tag"
  rm -rf "$context_dir"
}

# build_package_layer TAG LABEL PARENT_TAG PACKAGE_LIST: uses `docker commit`, so that no layer has the .deb files.
build_package_layer() {
  local debs_dir container=berth-lab-build
  debs_dir=$(mktemp -d)
  # shellcheck disable=SC2046 # one argument for each package
  download_debs "$debs_dir" install --download-only $(cat "$4")
  docker rm -f "$container" >/dev/null 2>&1 || true
  # shellcheck disable=SC2016 # expanded in the container
  run_quietly docker create --name "$container" --network none "$3" \
    sh -ec 'DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@" /debs/*.deb; rm -r /debs' \
    sh "${UNUSED_PATHS[@]/#/-oDpkg::Options::=--path-exclude=}"
  run_quietly docker cp "$debs_dir" "$container:/debs"
  run_quietly docker start --attach "$container"
  run_quietly docker commit --change 'CMD ["bash"]' --change "LABEL $2" "$container" "$1"
  run_quietly docker rm "$container"
  rm -rf "$debs_dir"
}

ensure_gateway_image() { run_setup_task ensure-product-images "$IMAGE_SOURCE" gateway; }

ensure_user_image() { ensure_derived_image "$USER_IMAGE" "$DEFAULT_IMAGE" "$RECIPES_DIR/user" build_layer; }

ensure_busybox_image() {
  ensure_derived_image "$BUSYBOX_IMAGE" "$SANDBOX_IMAGE" "$RECIPES_DIR/busybox" build_layer busybox-static
}

# The test host is built on the toolchain image, so that each package manager's own tools build its packages.
ensure_toolchain_and_host_images() {
  ensure_derived_image "$COMPILERS_IMAGE" "$DEFAULT_IMAGE" "$RECIPES_DIR/compilers.packages" build_package_layer
  ensure_derived_image "$TOOLCHAIN_IMAGE" "$COMPILERS_IMAGE" "$RECIPES_DIR/toolchain" build_layer
  ensure_derived_image "$HOST_IMAGE" "$TOOLCHAIN_IMAGE" scripts/lab.d/host build_layer \
    tzdata python3-setuptools-whl python3-wheel-whl
}

# The gateway image comes last, where it uses the cores that the chain of toolchain images leaves idle.
ensure_lab_images() {
  run_setup_task ensure-product-images "$IMAGE_SOURCE" sandbox
  ensure_derived_image "$DEFAULT_IMAGE" "$SANDBOX_IMAGE" "$RECIPES_DIR/default" build_layer
  run_in_parallel ensure_toolchain_and_host_images ensure_user_image ensure_busybox_image ensure_gateway_image
}
