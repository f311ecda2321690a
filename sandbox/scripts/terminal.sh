# shellcheck shell=sh
# terminal.sh CWD ROWS COLUMNS: runs an interactive shell on a terminal and records it in the run's state file. It is
# appended to the run's script, after the line that exports the environment variables.
rm -f "$0"
printf 'pid %s\ntty %s\n' $$ "$(tty)" >>"${0%/*}/claim"
stty rows "$2" columns "$3"
trap : INT QUIT
cd "$1" && "$(command -v bash || echo /bin/sh)" -i
echo "exit $?" >>"${0%/*}/claim"
