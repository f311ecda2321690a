# shellcheck shell=sh
require_command go "add golang-go to packages.apt, or use an image that has it"
create_temp_directory
# shellcheck disable=SC2154
export GOPATH="$temp_dir" GOMODCACHE="$temp_dir/modules" GOCACHE="$temp_dir/builds"
for package; do
  case $package in *@*) ;; *) package=$package@latest ;; esac
  GOBIN=/usr/local/bin go install "$package"
done
