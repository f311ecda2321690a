# shellcheck shell=sh
# Prepended to git-clone.sh and git-update.sh, whose first arguments are URL ORIGIN PATH BRANCH. BERTH_GIT_TOKEN holds
# the token, if there is one.
origin=$2

if ! command -v git >/dev/null; then
  echo "the image has no git; add git to packages.apt, or use an image that has it" >&2
  exit 127
fi

# Runs git with a credential helper that reads the token from the environment and applies only to ORIGIN. Other helpers
# are disabled, so none stores the token.
run_remote_git() {
  if [ -z "${BERTH_GIT_TOKEN-}" ]; then
    git "$@"
  else
    # shellcheck disable=SC2016
    git -c credential.helper= \
      -c "credential.$origin.helper="'!f() { printf "username=x-access-token\npassword=%s\n" "$BERTH_GIT_TOKEN"; }; f' "$@"
  fi
}
