# shellcheck shell=bash
# Creates a root CA that no image trusts, the server certificate that it signs, and the private repository's token.

create_certificate() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 "$@"; }

create_certificate -subj '/CN=Berth lab root' -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign
create_certificate -subj '/CN=*.lab.test' -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key \
  -addext 'subjectAltName=DNS:*.lab.test' -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth
# Without the CA key, a copy of this image cannot sign certificates for a client that trusts the CA.
rm ca.key

printf 'lab-%s' "$(openssl rand -hex 16)" >git-token
