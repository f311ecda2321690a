# shellcheck shell=bash
# A one-node Kubernetes cluster (see node/init), which also runs PostgreSQL, Temporal, S3 and a private registry.

CLUSTER_CGROUP=berth-trial
# node/registry.yaml and values.yaml have the same address.
REGISTRY_ADDRESS=10.99.0.1:5000

run_kubectl() { run_in_trial_network kubectl --cache-dir "$WORK_DIR/cache" "$@"; }

run_helm() { run_in_trial_network helm "$@"; }

run_ctr() { nsenter --target "$NODE_PID" --net --mount ctr --namespace k8s.io "$@"; }

install_cluster_programs() {
  [ -d /sys/fs/cgroup/memory ] ||
    exit_with_error "This trial confines its kubelet with cgroup v1, and /sys/fs/cgroup/memory is not mounted."
  install_debian_packages containernetworking-plugins nftables curl openssl
  add_tools_to_path kubernetes-server kubernetes-client kubernetes-helm etcd coredns
  # The package is only extracted, because installing it would start a registry on this machine.
  (cd "$WORK_DIR" && run_quietly apt-get download docker-registry && dpkg-deb --extract docker-registry_*.deb registry)
  PATH=${LAB_POSTGRES_BIN:?}:${LAB_MINIO_BIN:?}:$PATH
}

# write_credentials NODE_DIR: generates CLUSTER_PASSWORD, which Kubernetes, the registry and S3 all accept.
write_credentials() {
  CLUSTER_PASSWORD=$(openssl rand -hex 16)
  echo "$CLUSTER_PASSWORD,admin,admin,system:masters" >"$1/tokens.csv"
  PASSWORD=$CLUSTER_PASSWORD perl -e 'print "berth:", crypt($ENV{PASSWORD}, q($2b$05$) . "." x 22), "\n"' >"$1/htpasswd"
  export KUBECONFIG=$1/kubeconfig
  install -m 600 /dev/stdin "$KUBECONFIG" <<YAML
apiVersion: v1
kind: Config
current-context: trial
contexts: [{name: trial, context: {cluster: trial, user: admin, namespace: berth}}]
clusters: [{name: trial, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: "$CLUSTER_PASSWORD"}}]
YAML
}

# exec_node_init NODE_DIR: moves this subshell into CLUSTER_CGROUP, and replaces it with the node's namespaces and init.
exec_node_init() {
  local hierarchy
  for hierarchy in $(findmnt -ln -t cgroup -o TARGET); do
    mkdir -p "$hierarchy/$CLUSTER_CGROUP"
    if [ -f "$hierarchy/cpuset.cpus" ]; then cp "$hierarchy"/cpuset.{cpus,mems} "$hierarchy/$CLUSTER_CGROUP"; fi
    # By default, the whole cluster would get the CPU share of one process.
    if [ -f "$hierarchy/cpu.shares" ]; then echo 8192 >"$hierarchy/$CLUSTER_CGROUP/cpu.shares"; fi
    echo "$BASHPID" >"$hierarchy/$CLUSTER_CGROUP/cgroup.procs"
  done
  exec env -i PATH="$PATH" HOME=/run unshare --net --mount --uts --ipc --cgroup --pid --mount-proc --kill-child \
    "$1/init" "$1" "$DOCKER_ROOT"
}

# Sets NODE_PID to the node's init process, and makes the node's network namespace the trial's.
start_cluster() {
  local node_dir=$WORK_DIR/node
  cp -r scripts/try.d/node "$node_dir"
  cp "$WORK_DIR/registry/usr/bin/docker-registry" "$node_dir"
  mkdir "$node_dir/log"
  chmod 755 "$node_dir"
  write_credentials "$node_dir"
  exec_node_init "$node_dir" >"$node_dir/log/init.log" 2>&1 9>&- &
  poll_until 10 pgrep --parent $! --full /init
  NODE_PID=$(pgrep --parent $! --full /init)
  # shellcheck disable=SC2034 # read by run_in_trial_network
  TRIAL_NETNS=/proc/$NODE_PID/ns/net
  poll_until 300 run_kubectl wait node/node --for condition=Ready
}

# Fails while a process is still in one of the cluster's cgroups.
remove_cluster_cgroups() {
  find /sys/fs/cgroup/*/$CLUSTER_CGROUP -depth -type d -delete 2>/dev/null ||
    ! compgen -G "/sys/fs/cgroup/*/$CLUSTER_CGROUP" >/dev/null
}

stop_cluster() {
  if [ -n "${NODE_PID:-}" ]; then kill -KILL "$NODE_PID" || true; fi
  wait_until 60 remove_cluster_cgroups || log_info "The cgroups named $CLUSTER_CGROUP could not be removed within 60 s."
}

# load_cluster_images TAG...: imports these images into the node, and pushes the images that engines pull to the registry.
# The gateway image also serves as the sandbox image, because it is smaller.
load_cluster_images() {
  local repository
  docker save "$@" "$GATEWAY_IMAGE" | run_ctr images import --local - >/dev/null
  for repository in gateway sandbox; do
    run_quietly run_ctr images push --local --plain-http --user "berth:$CLUSTER_PASSWORD" \
      "$REGISTRY_ADDRESS/$repository:1" "docker.io/library/$GATEWAY_IMAGE"
  done
}

# Creates one PersistentVolume for each of the two engines.
create_engine_volumes() {
  local volume_name
  for volume_name in volume-0 volume-1; do
    run_kubectl create -f - <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: $volume_name}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/volumes/$volume_name, type: DirectoryOrCreate}
YAML
  done
}
