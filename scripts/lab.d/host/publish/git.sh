# shellcheck shell=bash
# Two repositories with the same history; the server requires a token for the private one.

commit_readme() {
  echo "$1" >README.md
  git add README.md
  git commit -qm "$1"
}

git init -q
commit_readme first
git tag v1
commit_readme second
git switch -qc feature
commit_readme feature
git switch -q main
for name in public private; do
  git clone -q --bare . "$1/$name.git"
  # Lets a checkout fetch one commit by its ID, as GitHub and GitLab do.
  git -C "$1/$name.git" config uploadpack.allowAnySHA1InWant true
done
