# shellcheck shell=sh
# userEnvProbe: exports to $BERTH_ENV the variables that the user's shell sets, such as those of nvm in ~/.bashrc.
# BERTH_SHELL_FLAGS contains the shell's flags, and BERTH_PROTECTED_NAMES the variables that it must not override.

# shellcheck disable=SC2016,SC2089
BERTH_AWK_PROGRAM='
# /etc/profile replaces PATH, so the original PATH is restored, after the directories that the shell prepended.
function merge_path(probed, original,    directories, count, i, prefix, suffix, is_past_original) {
  count = split(probed, directories, ":")
  for (i = 1; i <= count; i++) {
    if (index(":" original ":", ":" directories[i] ":")) is_past_original = 1
    else if (is_past_original) suffix = suffix ":" directories[i]
    else prefix = prefix directories[i] ":"
  }
  return prefix original suffix
}
BEGIN {
  skipped_names = " " ENVIRON["BERTH_PROTECTED_NAMES"] " _ PWD OLDPWD SHLVL OPTIND PS1 AWKPATH AWKLIBPATH "
  for (name in ENVIRON) {
    if (name !~ /^[A-Za-z_][A-Za-z0-9_]*$/ || name ~ /^BERTH_/ || index(skipped_names, " " name " ")) continue
    value = name == "PATH" ? merge_path(ENVIRON[name], ENVIRON["BERTH_ORIGINAL_PATH"]) : ENVIRON[name]
    print name "<<BERTH_END\n" value "\nBERTH_END" >> ENVIRON["BERTH_ENV"]
  }
}'
BERTH_ORIGINAL_PATH=$PATH
# shellcheck disable=SC2090
export BERTH_AWK_PROGRAM BERTH_ORIGINAL_PATH

shell=/bin/sh
while IFS=: read -r user_name _ _ _ _ _ login_shell; do
  if [ "$user_name" = "$USER" ] && [ -x "$login_shell" ]; then shell=$login_shell; fi
done </etc/passwd
case $shell in */nologin | */false) shell=/bin/sh ;; esac

# shellcheck disable=SC2016
SHELL=$shell "$shell" "$BERTH_SHELL_FLAGS" 'awk "$BERTH_AWK_PROGRAM"' >/dev/null 2>&1 || true
[ -s "$BERTH_ENV" ] || echo "$shell $BERTH_SHELL_FLAGS did not run awk, so the variables of its start-up files are not exported"
