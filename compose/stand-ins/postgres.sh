#!/bin/sh
# Takes these of the official image's variables: PGDATA, POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_PASSWORD_FILE,
# POSTGRES_DB and POSTGRES_HOST_AUTH_METHOD.
set -eu
[ "$1" = postgres ] || exec "$@"

if [ "$(id -u)" = 0 ]; then
    [ -z "${POSTGRES_PASSWORD_FILE:-}" ] || POSTGRES_PASSWORD=$(cat "$POSTGRES_PASSWORD_FILE")
    export POSTGRES_PASSWORD
    install --directory --owner postgres --group postgres --mode 700 "$PGDATA"
    exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi

if [ ! -s "$PGDATA/PG_VERSION" ]; then
    user=${POSTGRES_USER:-postgres}
    database=${POSTGRES_DB:-$user}
    echo "${POSTGRES_PASSWORD:?is needed for the first start}" | initdb --username "$user" --pwfile /dev/stdin --auth trust --no-sync
    echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
    # As in the official image, a server without TCP runs first, and logs that it is ready.
    pg_ctl start --options "-c listen_addresses= -c fsync=off"
    [ "$database" = postgres ] || createdb --username "$user" "$database"
    pg_ctl stop
fi
exec "$@"
