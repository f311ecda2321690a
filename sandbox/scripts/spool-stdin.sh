# shellcheck shell=sh
# spool-stdin.sh FILE SIZE_BYTES LINK: writes stdin to FILE and links it as a run's input. It checks the size, because a
# closed connection is indistinguishable from end of file.
echo
umask 077
if cat >"$1" && [ "$(wc -c <"$1")" -eq "$2" ] && ln -sf "$1" "$3"; then
  echo stored
else
  rm -f "$1"
fi
