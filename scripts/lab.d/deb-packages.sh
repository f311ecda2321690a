# shellcheck shell=bash
# Downloads .deb files for the lab's images, whose builds have no network.
# IMAGE_SOURCE is `registry` or `debian`; see cli/setup/images.ts.

# download_debs OUTPUT_DIR APT_ARGUMENT...: saves what that apt-get command would download in the sandbox image.
download_debs() {
  local output_dir=$1 download_function=download_debs_on_host
  shift
  if [ "$IMAGE_SOURCE" = registry ]; then download_function=download_debs_in_container; fi
  mkdir -p "$output_dir"
  "$download_function" "$output_dir" --yes --no-install-recommends -o APT::Sandbox::User=root "$@"
  rm -rf "$output_dir/partial" "$output_dir/lock"
}

download_debs_in_container() {
  local output_dir=$1
  shift
  docker run --rm --workdir /debs "$SANDBOX_IMAGE" sh -ec '
    mkdir partial
    apt-get -qq update >&2
    apt-get -qq -o Dir::Cache::archives=/debs "$@" >&2
    tar -c .' sh "$@" | tar -xf - -C "$output_dir"
}

# Runs the host's apt with the image's sources, keys and list of installed packages.
download_debs_on_host() (
  output_dir=$1
  shift
  apt_root=$(mktemp -d)
  docker run --rm --network none "$SANDBOX_IMAGE" tar -cC / etc/apt var/lib/dpkg/status | tar -xf - -C "$apt_root"
  mkdir -p "$apt_root/var/lib/apt/lists/partial" "$apt_root/var/cache/apt" "$output_dir/partial"
  export APT_CONFIG=$apt_root/apt.conf
  echo "Dir \"$apt_root\"; Dir::State::status \"$apt_root/var/lib/dpkg/status\"; Dir::Cache::archives \"$output_dir\";" >"$APT_CONFIG"
  cd "$output_dir" || exit
  run_quietly apt-get --error-on=any update
  run_quietly apt-get "$@"
  rm -rf "$apt_root"
)
