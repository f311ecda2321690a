# shellcheck shell=sh
# git-clone.sh URL ORIGIN PATH BRANCH COMMIT: clones a repository into PATH. BRANCH and COMMIT can be empty.
set -eu
url=$1 path=$3 branch=$4 commit=$5

# Cloning into a subdirectory allows PATH to be a directory that already contains files, such as /workspace.
cd "$path"
rm -rf .berth-clone
run_remote_git clone --no-checkout ${branch:+--branch "$branch"} -- "$url" .berth-clone
rm -rf .git
mv .berth-clone/.git .git
rmdir .berth-clone

if [ -n "$commit" ]; then
  git cat-file -e "$commit^{commit}" 2>/dev/null || run_remote_git fetch origin "$commit"
  run_remote_git checkout --force --detach "$commit"
elif git rev-parse --quiet --verify HEAD >/dev/null; then
  run_remote_git reset --hard
fi

# git-update.sh compares this record with HEAD, to detect whether a later step changed the checkout.
git rev-parse HEAD --symbolic-full-name HEAD >.git/berth-cloned 2>/dev/null || :
