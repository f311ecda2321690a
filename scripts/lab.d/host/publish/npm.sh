# shellcheck shell=bash
# A registry with lab-hello 1.0.0 and 2.0.0.
site_directory=$1

mkdir -p package "$site_directory/lab-hello/-"
echo "exports.version = require('./package.json').version;" >package/index.js
printf '#!/usr/bin/env node\nconsole.log("hello from npm");\n' | install /dev/stdin package/cli.js

versions=
for version in 1.0.0 2.0.0; do
  fields="\"name\": \"lab-hello\", \"version\": \"$version\", \"bin\": {\"lab-hello-npm\": \"cli.js\"}"
  tarball=lab-hello/-/lab-hello-$version.tgz
  echo "{$fields}" >package/package.json
  tar -czf "$site_directory/$tarball" package
  integrity=sha512-$(openssl dgst -sha512 -binary "$site_directory/$tarball" | base64 -w0)
  versions+="${versions:+,}\"$version\": {$fields, \"dist\": {\"tarball\": \"{{origin}}/$tarball\", \"integrity\": \"$integrity\"}}"
done
echo "{\"name\": \"lab-hello\", \"dist-tags\": {\"latest\": \"$version\"}, \"versions\": {$versions}}" >"$site_directory/lab-hello/index.json"
