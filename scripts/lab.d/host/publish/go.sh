# shellcheck shell=bash
# A module proxy with lab.test/lab-hello-go v1.0.0.
module=lab.test/lab-hello-go
versions_directory=$1/$module/@v

mkdir -p "$versions_directory" "$module@v1.0.0"
printf 'module %s\n\ngo 1.19\n' "$module" | tee "$versions_directory/v1.0.0.mod" >"$module@v1.0.0/go.mod"
printf 'package main\n\nimport "os"\n\nfunc main() { os.Stdout.WriteString("hello from go\\n") }\n' >"$module@v1.0.0/main.go"
# Go rejects an archive that has entries for the module's parent directories.
python3 - "$versions_directory/v1.0.0.zip" "$module@v1.0.0"/* <<'PYTHON'
import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]:
        archive.write(name)
PYTHON
echo v1.0.0 >"$versions_directory/list"
echo '{"Version": "v1.0.0"}' >"$versions_directory/v1.0.0.info"
