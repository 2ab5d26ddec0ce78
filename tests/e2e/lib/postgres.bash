# A real PostgreSQL behind Vault's database engine. Logins over TCP need a valid password.

# postgres_start: after vault_start. Exports PGHOST and PGDATABASE, for db-task and psql.
postgres_start() {
	local password
	need initdb postgres psql || return
	export PG_DIR=$T/pg PGHOST=127.0.0.1 PGDATABASE=postgres PGSSLMODE=disable PGGSSENCMODE=disable
	password=$(random_word)
	install -d -m 700 -o nobody "$PG_DIR"
	"${AS_NOBODY[@]}" initdb -D "$PG_DIR/data" -U postgres --no-sync --no-locale \
		--auth-local=trust --auth-host=scram-sha-256 >/dev/null &&
		postgres_resume &&
		sql "create role vault superuser login password '$password'" &&
		vault_write sys/mounts/database type=database &&
		vault_write database/config/pg plugin_name=postgresql-database-plugin 'allowed_roles=*' \
			'connection_url=postgresql://{{username}}:{{password}}@127.0.0.1/postgres?sslmode=disable' \
			username=vault "password=$password"
}

AS_NOBODY=(setpriv --reuid nobody --regid 65534 --clear-groups -- env -C /)

# postgres_stop and postgres_resume: an outage of the database.
postgres_stop() {
	signal INT postgres && eventually gone postgres
}

postgres_resume() {
	in_scope "${PG_DIR%/*}" background postgres "${AS_NOBODY[@]}" postgres -D "$PG_DIR/data" \
		-k "$PG_DIR" -h 127.0.0.1 -c fsync=off -c autovacuum=off -c max_connections=200 \
		-c shared_buffers=16MB
	eventually -t 60 sql 'select 1' || { in_scope "${PG_DIR%/*}" print_logs && return 1; }
}

# sql STATEMENT: as the superuser; prints bare rows.
sql() {
	psql -XAtq -v ON_ERROR_STOP=1 -h "$PG_DIR" -U postgres <<<"$1"
}

# wake_database: ends the statements that hang in pg_sleep.
wake_database() {
	sql "select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'" >/dev/null
}

# db_role ROLE TTL MAX_TTL: database/creds/ROLE. Tests that count should each have a role.
db_role() {
	sql "create table if not exists minted (role text, name text, at serial)" 2>/dev/null &&
		vault_write "database/roles/$1" db_name=pg "default_ttl=$2" "max_ttl=$3" \
			"creation_statements=create role \"{{name}}\" login password '{{password}}'
				valid until '{{expiration}}'; insert into minted values ('$1', '{{name}}');"
}

# db_static_role ROLE PERIOD: database/static-creds/ROLE, for a new user named ROLE.
db_static_role() {
	sql "create role \"$1\" login" &&
		vault_write "database/static-roles/$1" db_name=pg "username=$1" "rotation_period=$2"
}

# minted_users [ROLE]: how many users Vault has ever made for ROLE ("app" by default).
minted_users() {
	sql "select count(*) from minted where role = '${1:-app}'"
}

# live_users [ROLE]: how many of them still exist.
live_users() {
	sql "select count(*) from minted join pg_roles on rolname = name where role = '${1:-app}'"
}

# can_log_in USER PASSWORD: a condition.
can_log_in() {
	PGUSER=$1 PGPASSWORD=$2 psql -XAtqw -c 'select 1' >/dev/null
}

# These read the LOG of `db-task LOG` (tools/db-task.c).

# login_successes LOG, login_failures LOG and task_starts LOG: counts.
login_successes() {
	count_lines "$1" '^ok '
}

login_failures() {
	count_lines "$1" '^failed '
}

task_starts() {
	count_lines "$1" '^start '
}

# login_users LOG: how many different users have logged in.
login_users() {
	awk '$1 == "ok" && !seen[$2]++ { n++ } END { print n + 0 }' "$1"
}

# task_user LOG and task_pid LOG: of the latest start.
task_user() {
	awk '$1 == "start" { last = $2 } END { print last; exit last == "" }' "$1"
}

task_pid() {
	awk '$1 == "start" { last = $3 } END { print last; exit last == "" }' "$1"
}
