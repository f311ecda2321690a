#!/bin/sh
set -eu
mkdir -p input output bin
printf '#!/bin/sh\necho "Hello from %s"\n' "$PROJECT" >bin/greet
chmod +x bin/greet

# Both settings apply to later steps and to every process in the session.
echo "$PWD/bin" >>"$BERTH_PATH"
echo "OUTPUT_DIR=$PWD/output" >>"$BERTH_ENV"
echo "Prepared $PROJECT in $PWD"
