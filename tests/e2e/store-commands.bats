#!/usr/bin/env bats
# seconds: 10
load lib/harness
load lib/store

@test "a secret can be put, read, listed, replaced and removed" {
	leasefs store put /app//db/ user=app 'password=a=b c'
	leasefs store put app key=
	leasefs store put apple key=x
	assert prints 'a=b c' leasefs store get app/db password
	assert prints $'password=a=b c\nuser=app' leasefs store get app/db
	assert prints $'app\napp/db\napple' leasefs store ls
	assert prints '["app","app/db"]' leasefs store ls app --json
	leasefs store put app/db token=t
	assert prints '{"data":{"token":"t"}}' leasefs store get app/db --json
	run -1 leasefs store get app/db user
	assert_contains "$output" 'no field "user"; it has ["token"]'
	leasefs store rm app/db
	run -1 leasefs store get app/db
	assert_contains "$output" "store get app/db: no such secret"
	run -1 leasefs store rm app/db
}

@test "values are exact bytes, from a file or from standard input" {
	{ printf '\xff\xfe1\0\r\n' && head -c 100000 /dev/urandom && echo; } >bytes
	# shellcheck disable=SC2094 # both only read it
	leasefs store put x file=@bytes piped=- 'at=\@bytes' 'dash=\-' <bytes
	leasefs store get x file | cmp - bytes
	leasefs store get x piped | cmp - bytes
	assert prints @bytes leasefs store get x at
	assert prints - leasefs store get x dash
}

@test "a running task sees bytes take the place of their own base64, and the reverse" {
	printf '\xff\xfe12' >bytes
	leasefs store put x v=//4xMg==
	config <<<'task "a" { secret "s" { provider = "local", path = "x" } }'
	daemon_start
	leasefs wait a
	leasefs store put x v=@bytes
	eventually -t 5 cmp bytes "$MNT/a/s/v"
	leasefs store put x v=//4xMg==
	eventually -t 5 prints //4xMg== cat "$MNT/a/s/v"
}

@test "a put over a generated secret arrives when inotify is used up" {
	leasefs store generate x v --ttl 1h
	config <<<'task "a" { secret "s" { provider = "local", path = "x", splay = "0s" } }'
	background a unshare -Urm sh -c 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"' - \
		leasefs run -c leasefs.hcl -- sh -c 'cat "$LEASEFS_DIR/s/v" >seen; exec sleep 600'
	eventually test -s seen
	assert grep -q "so it is polled every second" a.log
	leasefs store put x v=chosen
	eventually prints chosen cat seen
	# The first two polls take the store for changed, whatever it holds. This needs a third.
	leasefs store generate x v --ttl 1h
	eventually grep -qxE '[[:alnum:]]{32}' seen
	leasefs store put x v=again
	eventually prints again cat seen
}

@test "on a terminal a value is asked for and not echoed" {
	need script
	type_when_asked() {
		eventually grep -q 'password: ' screen && echo made-up
	}
	type_when_asked | script -qefc 'leasefs store put x password=-' screen >/dev/null
	assert prints made-up leasefs store get x password
	refute grep made-up screen
}

@test "the state directory is private and holds no value or field name in the clear" {
	mkdir -m 755 "$LEASEFS_STATE_DIR"
	mkdir -m 700 "$LEASEFS_STATE_DIR"/{control,logins}
	(umask 0 && leasefs store put x markerfield=markervalue)
	assert prints '' find "$LEASEFS_STATE_DIR" ! -type l -perm /077
	refute grep -r -e marker -e "$(printf markervalue | base64)" "$LEASEFS_STATE_DIR"
}

@test "a value leaves the command line before the command can block" {
	leasefs store put x a=b
	background holder flock "$LEASEFS_STATE_DIR/keyring" sleep 100
	eventually refute flock -n "$LEASEFS_STATE_DIR/keyring" true
	background put leasefs store put x a=markervalue
	eventually mentions "$LEASEFS_STATE_DIR" ls -l "/proc/$(pid_of put)/fd"
	refute grep markervalue "/proc/$(pid_of put)/cmdline"
}

@test "bad usage exits with 2, stores nothing and repeats no value" {
	local words word
	while read -ra words; do
		run -2 leasefs store "${words[@]}" </dev/null
		refute_contains "$output" marker
	done <<-EOT
		marker
		put x
		put x marker
		put a=marker b=c
		put x =marker
		put x a=marker a=marker
		put x a=- b=-
		put ../x a=marker
		put / a=marker
		put x a=b --ttl 1h
		put x --a=marker
		get
		generate x
		generate x a=marker
		generate x a --ttl soon
		generate x a --ttl 2h --max-ttl 1h
	EOT
	for word in @marker @/dev/null/marker "@marker$(printf '%0300d' 0)"; do
		run -1 leasefs store put x "a=$word"
		assert_contains "$output" "field a: cannot open the file named after the @"
		refute_contains "$output" marker
	done
	run -1 leasefs store put x a=@/dev/zero
	assert_contains "$output" "limit of 8 MiB"
	refute test -e "$LEASEFS_STATE_DIR"
}

@test "a generated secret shows its terms and has no value of its own" {
	leasefs store generate g user password --ttl 10s --max-ttl 1m
	assert prints '{"generate":["password","user"],"max_ttl_ms":60000,"ttl_ms":10000}' \
		leasefs store get g --json
	run -1 leasefs store get g password
	assert_contains "$output" "generated for each lease"
}

@test "root does not leave files in a user's state directory that the user can't read" {
	install -d -o 1000 "$LEASEFS_STATE_DIR"
	as_user 1000 leasefs store put x a=1
	run -1 leasefs store put x a=2
	assert_contains "$output" "belongs to uid 1000"
	run -1 leasefs keyring rotate
	assert prints 1 as_user 1000 leasefs store get x a
	echo damage >"$LEASEFS_STATE_DIR/store/x"
	run -1 leasefs store rm x
	assert_contains "$output" "belongs to uid 1000"
	assert prints '' find "$LEASEFS_STATE_DIR" ! -uid 1000
}
