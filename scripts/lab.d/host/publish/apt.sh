# shellcheck shell=bash
# A flat, unsigned repository: lab-hello, lab-asks and Debian's tzdata.
site_directory=$1

# write_control_file PACKAGE DESCRIPTION
write_control_file() {
  mkdir -p "$1/DEBIAN"
  printf 'Package: %s\nVersion: 1.0.0\nArchitecture: all\nMaintainer: Lab <lab@lab.test>\nDescription: %s\n' "$1" "$2" >"$1/DEBIAN/control"
}

write_control_file lab-hello 'prints a greeting'
printf '#!/bin/sh\necho "hello from apt"\n' | install -D /dev/stdin lab-hello/usr/bin/lab-hello

write_control_file lab-asks 'waits for input unless the installation is noninteractive'
printf 'Template: lab-asks/name\nType: string\nDefault: nobody\nDescription: User name:\n' >lab-asks/DEBIAN/templates
install /dev/stdin lab-asks/DEBIAN/postinst <<'SCRIPT'
#!/bin/sh -e
# debconf runs this script a second time, with its own protocol on stdin.
[ -n "$DEBIAN_HAS_FRONTEND" ] || read -r _ || true
. /usr/share/debconf/confmodule
db_input critical lab-asks/name || true
db_go
db_get lab-asks/name
echo "$RET" >/etc/lab-asks
SCRIPT

for package in lab-hello lab-asks; do dpkg-deb --build --root-owner-group "$package" "$site_directory"; done
cp /lab/debs/tzdata_*.deb "$site_directory/tzdata.deb"

cd "$site_directory" || exit
for deb in *.deb; do
  dpkg-deb --field "$deb"
  printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -d' ' -f1)"
done >Packages
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru -d yesterday)" "$(sha256sum Packages | cut -d' ' -f1)" "$(stat -c %s Packages)" >Release
