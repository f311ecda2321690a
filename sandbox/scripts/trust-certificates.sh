# shellcheck shell=sh
# trust-certificates.sh: adds the PEM root certificates on stdin to the image's trust store.
set -eu
certificates_file=/usr/local/share/ca-certificates/berth.crt
bundle=/etc/ssl/certs/ca-certificates.crt
if [ ! -f $bundle ] && [ -f /etc/pki/tls/certs/ca-bundle.crt ]; then bundle=/etc/pki/tls/certs/ca-bundle.crt; fi

# update-ca-certificates reads this directory, so the certificates survive an install or upgrade of ca-certificates.
mkdir -p "${certificates_file%/*}" "${bundle%/*}"
cat >$certificates_file
{ echo && cat $certificates_file; } >>$bundle
if [ -d /etc/pki/ca-trust/source/anchors ]; then cp $certificates_file /etc/pki/ca-trust/source/anchors/; fi
if [ -d /etc/apt/apt.conf.d ]; then echo "Acquire::https::CaInfo \"$bundle\";" >/etc/apt/apt.conf.d/50berth-certificates; fi

{
  echo "NODE_EXTRA_CA_CERTS=$certificates_file"
  for name in SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT REQUESTS_CA_BUNDLE CARGO_HTTP_CAINFO; do
    echo "$name=$bundle"
  done
} >"$BERTH_ENV"
