# shellcheck shell=sh
require_command gem "add ruby to packages.apt, or use an image that has it"
create_temp_directory
# shellcheck disable=SC2154
GEM_SPEC_CACHE=$temp_dir gem install --no-document --bindir /usr/local/bin "$@"
