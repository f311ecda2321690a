# shellcheck shell=sh
# git-update.sh URL ORIGIN PATH BRANCH PRESERVED_PATH...: updates a cached clone to the commit that a new clone would
# check out. BRANCH can be empty.
set -eu
url=$1 branch=$4
[ -f "$3/.git/berth-cloned" ] || exit 0
cd "$3"
shift 4

run_remote_git -c gc.auto=0 -c maintenance.auto=false fetch --force --prune --tags -- "$url" \
  '+refs/heads/*:refs/remotes/origin/*'

# An empty repository has no recorded commit. Only a tag leaves HEAD detached.
cloned_commit='' ref=''
{ read -r cloned_commit && read -r ref; } <.git/berth-cloned || :
if [ -z "$ref" ]; then ref=$(git symbolic-ref HEAD) cloned_commit=''; fi
target_ref=refs/remotes/origin/${ref#refs/heads/}
[ "$ref" != HEAD ] || target_ref=refs/tags/$branch

if ! target_commit=$(git rev-parse --quiet --verify "$target_ref^{commit}"); then
  [ -n "$cloned_commit" ] || exit 0
  echo "the repository no longer has ${target_ref#refs/remotes/origin/}" >&2
  # If the default branch was renamed, the clone is not updated until the next build.
  if [ -z "$branch" ]; then exit 0; else exit 1; fi
fi
[ "$target_commit" != "$cloned_commit" ] || exit 0

# Skip the update if a cached step changed HEAD, by a checkout or a commit.
current_head=$(git rev-parse HEAD --symbolic-full-name HEAD 2>/dev/null) || :
[ "$current_head" = "$(cat .git/berth-cloned)" ] || exit 0

# Only files that changed upstream are replaced, so files that cached steps wrote remain. Each PRESERVED_PATH, which
# holds another resource, is moved aside during the update.
restore_preserved_paths() {
  for preserved_path; do
    [ -e "$preserved_path.berth-kept" ] || continue
    rm -rf "$preserved_path"
    mv "$preserved_path.berth-kept" "$preserved_path"
  done
}
restore_preserved_paths "$@"
trap 'restore_preserved_paths "$@"' EXIT
for preserved_path; do [ ! -e "$preserved_path" ] || mv "$preserved_path" "$preserved_path.berth-kept"; done
run_remote_git read-tree --reset -u ${cloned_commit:+"$cloned_commit"} "$target_commit"
git update-ref HEAD "$target_commit"
printf '%s\n' "$target_commit" "$ref" >.git/berth-cloned
