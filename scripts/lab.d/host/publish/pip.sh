# shellcheck shell=bash
# A simple index: lab-hello, a stub of pandas, and Debian's setuptools and wheel.
site_directory=$1

# build_wheel MODULE VERSION SUMMARY [CONSOLE_SCRIPT]
build_wheel() (
  dist_info=$1-$2.dist-info
  mkdir -p "$1-$2/$dist_info" && cd "$1-$2" || exit
  printf '"""%s"""\nVERSION = __version__ = "%s"\n\n\ndef main():\n    print("hello from pip")\n' "$3" "$2" >"$1.py"
  printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\nSummary: %s\n' "${1//_/-}" "$2" "$3" >"$dist_info/METADATA"
  printf 'Wheel-Version: 1.0\nGenerator: lab\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$dist_info/WHEEL"
  if [ $# -gt 3 ]; then printf '[console_scripts]\n%s = %s:main\n' "$4" "$1" >"$dist_info/entry_points.txt"; fi
  python3 -m wheel pack --dest-dir .. .
)

build_wheel lab_hello 1.0.0 'Prints a greeting.' lab-hello-pip
build_wheel lab_hello 2.0.0 'Prints a greeting.' lab-hello-pip
build_wheel pandas 0.0.1 'A stub for tests, not the real pandas.'
for deb in /lab/debs/python3-*-whl_*.deb; do dpkg-deb --extract "$deb" debian; done
cp debian/usr/share/python-wheels/*.whl .

for file in *.whl; do
  name=${file%%-*}
  project=$site_directory/simple/${name//_/-}
  install -D -m 644 "$file" "$project/$file"
  [ -f "$project/index.html" ] || echo '<!DOCTYPE html>' >"$project/index.html"
  echo "<a href=\"$file\">$file</a>" >>"$project/index.html"
done
echo '<!DOCTYPE html>' >"$site_directory/simple/index.html"
