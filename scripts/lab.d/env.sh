# shellcheck shell=bash
# `lab env`: prepares the lab on the engine that DOCKER_HOST names, and prints its environment variables.
# SCOPE is `lab`, or `product` for only Berth's two images and Temporal's CLI.

# Prints a text that changes with any recipe, image or test host, so that an unchanged lab costs one API request.
compute_lab_fingerprint() {
  hash_files deploy/images scripts/lab.d scripts/lib
  docker inspect --format '{{.Id}} {{with index . "State"}}{{.Status}} {{.StartedAt}}{{end}}' \
    "$SANDBOX_IMAGE" "$GATEWAY_IMAGE" "$DEFAULT_IMAGE" "$USER_IMAGE" "$BUSYBOX_IMAGE" "$TOOLCHAIN_IMAGE" "$HOST_IMAGE" \
    "$ALLOWED_HOST" "$FORBIDDEN_HOST" 2>&1 || true
}

# print_lab_exports STATE_DIR
print_lab_exports() {
  local allowed_address forbidden_address git_token
  allowed_address=$(get_test_host_address "$ALLOWED_HOST")
  forbidden_address=$(get_test_host_address "$FORBIDDEN_HOST")
  git_token=$(read_test_host_secret git-token)
  print_export BERTH_DEFAULT_IMAGE "$DEFAULT_IMAGE"
  print_export BERTH_GATEWAY_IMAGE "$GATEWAY_IMAGE"
  print_export BERTH_ALLOWED_PRIVATE_HOSTS "$allowed_address"
  print_export BERTH_GATEWAY_DNS "$allowed_address"
  print_export LAB_USER_IMAGE "$USER_IMAGE"
  print_export LAB_BUSYBOX_IMAGE "$BUSYBOX_IMAGE"
  print_export LAB_TOOLCHAIN_IMAGE "$TOOLCHAIN_IMAGE"
  print_export LAB_HOST_ADDRESS "$allowed_address"
  print_export LAB_FORBIDDEN_ADDRESS "$forbidden_address"
  print_export LAB_CA_FILE "$1/ca.pem"
  print_export LAB_GIT_TOKEN "$git_token"
}

# ensure_images_and_hosts STATE_DIR SCOPE: the caller must hold the lab's lock.
ensure_images_and_hosts() {
  local state_dir=$1 scope=$2
  # Under the lock, any file here was left by a build that was killed.
  export TMPDIR=$state_dir/tmp
  rm -rf "$TMPDIR"
  mkdir -p "$TMPDIR"
  if [ "$scope" = product ]; then
    run_setup_task ensure-product-images "${IMAGE_SOURCE:-}" sandbox gateway
    return
  fi
  if [ -f "$state_dir/ca.pem" ] && [ "$(compute_lab_fingerprint)" = "$(cat "$state_dir/fingerprint" 2>/dev/null)" ]; then
    return
  fi
  rm -f "$state_dir/fingerprint"
  IMAGE_SOURCE=${IMAGE_SOURCE:-$(run_setup_task select-image-source)}
  ensure_lab_images
  ensure_test_hosts
  read_test_host_secret ca.pem >"$state_dir/ca.pem.part"
  mv "$state_dir/ca.pem.part" "$state_dir/ca.pem"
  print_lab_exports "$state_dir" >"$state_dir/exports"
  compute_lab_fingerprint >"$state_dir/fingerprint"
}

# ensure_environment STATE_DIR SCOPE: fetches the programs while the images build.
ensure_environment() {
  local programs_pid
  {
    run_setup_task ensure-temporal-cli
    if [ "$2" = lab ]; then ensure_test_dependencies; fi
  } &
  programs_pid=$!
  run_interruptible ensure_images_and_hosts "$1" "$2"
  wait "$programs_pid"
}

# print_environment STATE_DIR SCOPE
print_environment() {
  has_command temporal || PATH=$(run_setup_task get-temporal-cli-directory):$PATH
  print_export DOCKER_HOST "$DOCKER_HOST"
  print_export PATH "$PATH"
  if [ "$2" = lab ]; then
    cat "$1/exports"
    print_export LAB_POSTGRES_BIN "$(find_postgres_bin_dir)"
    print_export LAB_MINIO_BIN "$(find_minio_bin_dir)"
  else
    print_export BERTH_DEFAULT_IMAGE "${BERTH_DEFAULT_IMAGE:-$SANDBOX_IMAGE}"
    print_export BERTH_GATEWAY_IMAGE "${BERTH_GATEWAY_IMAGE:-$GATEWAY_IMAGE}"
  fi
}
