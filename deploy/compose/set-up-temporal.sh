# shellcheck shell=sh
# set-up-temporal.sh schema|namespace: runs in Temporal's admin-tools image at every start, so both commands are idempotent.
set -eu

# migrate_schema DATABASE SCHEMA_NAME
migrate_schema() {
  temporal-sql-tool --db "$1" setup-schema -v 0.0
  temporal-sql-tool --db "$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

case $1 in
  schema)
    migrate_schema temporal temporal
    migrate_schema temporal_visibility visibility
    ;;
  namespace)
    # The server accepts connections before it can handle requests.
    for _ in $(seq 60); do
      temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit
      temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 72h || sleep 2
    done
    echo "Namespace $TEMPORAL_NAMESPACE does not exist after 60 attempts to create it." >&2
    exit 1
    ;;
  *) exit 2 ;;
esac
