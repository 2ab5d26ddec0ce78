# `env = true` on a secret block: every field is a variable.
# seconds: 6
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/sandbox

setup_file() {
	vault_start
}

# web ATTRIBUTES: a daemon whose task has the secret kv/app as variables.
web() {
	printf 'task "web" {\nsecret "s" {\npath = "kv/app"\nenv = true\nsplay = "0s"\n%s\n}\n}\n' "${1-}" | config
	daemon_start && leasefs wait web
}

variables() {
	tr '\0' '|' <"$MNT/web/.leasefs/current/.environ"
}

@test "every field is a variable with its exact bytes, and a new field restarts the task" {
	kv_put_json kv/app '{"PW": " a#\"$b\\\nB=c\n", "port": 5432, "EMPTY": "", "NONE": null, "LIST": [1, "x"]}'
	web
	assert prints $'EMPTY=|LIST=[1,"x"]|PW= a#"$b\\\nB=c\n|port=5432|' variables
	notifier_start web sh -c 'echo "$port ${NEW-unset}" >>"$T/starts"; exec sleep 600'
	eventually test -s starts
	kv_put kv/app port=1 NEW=here
	leasefs refresh web
	eventually prints $'5432 unset\n1 here' cat starts
}

@test "a field that cannot be a variable, or would steer programs, is only a file, and the log says why" {
	kv_put_json kv/app "$(jq -n '{OK: "fine", "api-key": "hidden1", LD_PRELOAD: "hidden2",
		BLOB: "hidden3\u0000", BIG: ("hidden4" * 20000), "A=b\nc": "hidden5"}')"
	web
	assert prints 'OK=fine|' variables
	assert prints hidden1hidden2 cat "$MNT"/web/s/{api-key,LD_PRELOAD}
	eventually grep -q 'left out of the variables' daemon.log
	for said in '"api-key" cannot name a variable' '"LD_PRELOAD" would steer programs' \
		'"BLOB" holds a NUL byte' '"BIG" is larger than the limit of 128 KiB' 'x0ac" cannot name'; do
		assert grep -qF "$said" daemon.log
	done
	refute grep -q hidden daemon.log
}

@test "fields picks the variables, and a name that the author wrote there may steer" {
	kv_put kv/app PATH=/opt/bin KEY=aGk= OTHER=x
	web $'fields = ["PATH", "KEY"]\nbase64 = ["KEY"]'
	assert prints 'KEY=hi|PATH=/opt/bin|' variables
}

@test "a sandbox's spec may have it too" {
	kv_put kv/app WORD=one LD_PRELOAD=/nowhere.so
	spec box <<<'secret "s" { path = "kv/app", env = true }'
	sandbox_daemon_start
	run sandbox_task box sh -c 'echo "$WORD ${LD_PRELOAD-unset}"'
	assert_eq "$status $output" '0 one unset'
}
