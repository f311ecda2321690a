# shellcheck shell=bash
# A registry with the crate lab-hello 1.0.0. Its index is a git repository: Debian 12's cargo supports no other index protocol.
site_directory=$1

crate=lab-hello-1.0.0
mkdir -p "$crate/src" index/la/b-
cat >"$crate/Cargo.toml" <<'TOML'
[package]
name = "lab-hello"
version = "1.0.0"

[[bin]]
name = "lab-hello-cargo"
path = "src/main.rs"
TOML
printf '[[package]]\nname = "lab-hello"\nversion = "1.0.0"\n' >"$crate/Cargo.lock"
echo 'fn main() { println!("hello from cargo"); }' >"$crate/src/main.rs"
tar -czf "$site_directory/$crate.crate" "$crate"

cd index || exit
echo '{"dl": "http://cargo.lab.test/{crate}-{version}.crate"}' >config.json
printf '{"name": "lab-hello", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%s"}\n' \
  "$(sha256sum "$site_directory/$crate.crate" | cut -d' ' -f1)" >la/b-/lab-hello
git init -q
git add .
git commit -qm 'Publish lab-hello'
git clone -q --bare . "$site_directory/index.git"
