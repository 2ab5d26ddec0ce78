#!/usr/bin/env bats
# store import, export, patch and edit.
# seconds: 12
# shellcheck disable=SC2016
load lib/harness
load lib/sandbox
load lib/store
load lib/terminal

before_each() {
	export XDG_RUNTIME_DIR=$T/runtime
	mkdir -m 700 "$XDG_RUNTIME_DIR"
}

fields() {
	leasefs store get "$1" --json | jq -c .data
}

# editor SCRIPT: makes it the editor, with the file as $1.
editor() {
	printf '#!/bin/sh -e\n%s\n' "$1" >"$T/editor" && chmod 755 "$T/editor"
	export EDITOR=$T/editor
}

@test "an env file as people save it imports as the clean one does" {
	local expected='{"A":"one","B":"two words","EMPTY":"","JSON":"{\"a\":\"it'\''s\"}","PEM":"-----BEGIN X-----\n  # bm8=  \n\n-----END X-----\n","PW":"#pa#ss\\n","Q":"a # \"b\"\n$c","my-key":"é"}'
	cat >lf <<-'EOT'
		# a comment

		export A=one # another
		  B = 'two words'	# and one's more
		EMPTY= # nothing
		JSON={"a":"it's"}
		PEM="-----BEGIN X-----
		  # bm8=  

		-----END X-----
		"
		PW=#pa#ss\n
		Q="a # \"b\"\n\$c"
		my-key=é
	EOT
	{ printf '\xef\xbb\xbf' && sed 's/$/\r/' lf; } >windows
	head -c -1 lf >unended
	for file in lf windows unended; do
		run -0 leasefs store import "$file" "$file"
		assert_eq "$output" ''
		assert prints "$expected" fields "$file"
	done
	leasefs store import piped - <lf
	leasefs store import substituted <(cat lf)
	assert prints "$expected" fields piped
	assert prints "$expected" fields substituted
}

@test "a JSON file imports with its numbers as written" {
	printf '\xef\xbb\xbf\r\n {"a b": "x\\u0000\\n", "n": 1.10, "big": 12345678901234567890123, "t": true}\r\n' >app.json
	leasefs store import app app.json
	assert prints '{"a b":"x\u0000\n","big":"12345678901234567890123","n":"1.10","t":"true"}' fields app
}

@test "a bad line is named by its number without its value, and nothing changes" {
	local text complaint before
	leasefs store put app kept=yes
	before=$(state_digest)
	while IFS='|' read -r text complaint; do
		printf '%b' "$text" >bad
		run -1 leasefs store import app bad
		assert_contains "$output" "store import app: bad: $complaint"
		refute_contains "$output" marker
	done <<-'EOT'
		A=1\n\nmarker\n|line 3: no "="
		A='1\n2'\nmarker marker=x\n|line 3: a name must match
		A=1\nB="marker\nC=3\n|line 2: a quote is not closed
		A="marker\nB="marker"\n|line 1: a quote is not closed, or text follows
		A="marker\\q"|line 1: an escape
		A=marker\rB=2\r|line 1: a CR without an LF
		A=marker\033|line 1: a control character
		A=1\nB=marker\xe9|line 2: not UTF-8
		\xff\xfeA\0=\0001\0\n\0|line 1: not UTF-8
		# marker\n|it holds no field
		{"a": "marker",\n}|invalid JSON on line 2
		{"a": {"b": "marker"}}|field "a" is not a string
	EOT
	run -1 leasefs store import app absent
	assert_contains "$output" 'absent: No such file'
	assert prints "$before" state_digest
}

@test "import says what it takes otherwise than a shell, and put and import what they drop" {
	printf '%s\n' 'A=marker' "B='\$marker'" 'C=${A}marker' 'A=other' >app.env
	leasefs store put app A=1 old=marker older=marker
	run -0 leasefs store import app app.env
	assert_eq "${#lines[@]}" 3
	assert_contains "${lines[0]}" 'app.env: line 3: nothing is expanded'
	assert_contains "${lines[1]}" 'app.env: line 4: it replaces an earlier value of A'
	assert_contains "${lines[2]}" 'app: dropped old, older; `store patch` keeps'
	refute_contains "$output" marker
	assert prints '{"A":"other","B":"$marker","C":"${A}marker"}' fields app
	run -0 leasefs store put app A=1 B=2
	assert_contains "$output" 'app: dropped C;'
	run -0 leasefs store put app A=1 B=2 C=3
	assert_eq "$output" ''
}

@test "export then import gives the same bytes, and so does a shell" {
	jq -n '{all: ([range(1; 300), 8232, 65279, 128273] | implode), empty: "", edges: " \t\n x \n",
		crlf: "a\r\nb\r", hash: "#a #b", escape: "\\n\\", "export": "\"", "a.b/c-d": "\u00a0",
		shell: "it\u0027s $HOME `id` \\ \"\n$(id)", quiet: "$HOME `id`\n\\"}' >app.json
	leasefs store import app app.json
	leasefs store export app >app.env
	run -0 leasefs store import copy app.env
	assert_eq "$output" ''
	assert prints "$(jq -cS . app.json)" fields copy
	for name in shell quiet edges escape hash; do
		sh -c '. ./app.env 2>/dev/null; eval "printf %s \"\$$0\""' "$name" | cmp - <(leasefs store get app "$name")
	done
}

@test "export refuses what an env file cannot hold, and prints none of it" {
	local name bytes complaint
	while IFS='|' read -r name bytes complaint; do
		printf '%b' "$bytes" | leasefs store put app A=marker "$name=-" 2>/dev/null
		run -1 leasefs store export app
		assert_contains "$output" "an env file cannot hold the field \"$name\": $complaint"
		refute_contains "$output" marker
	done <<-EOT
		key|marker\\xff|not UTF-8
		key|marker\\0|the value has a NUL
		key|marker$(printf '%0131072d' 0)|the value is longer than the limit of 128 KiB
		two words|marker|a name must match
		export B|marker|its name would be read as another
	EOT
	leasefs store generate leased key
	run -1 leasefs store export leased
	assert_contains "$output" 'generated for each lease'
}

@test "patch keeps the other fields, also beside other patches" {
	local n
	run -1 leasefs store patch app a=1
	assert_contains "$output" 'no such secret'
	printf '\xff\0' | leasefs store put app a=1 bytes=-
	leasefs store patch app a=2 b=- <<<three
	assert prints '{"a":"2","b":"three\n","bytes":"/wA="}' fields app
	for n in {1..12}; do background "patch$n" leasefs store patch app "n$n=$n"; done
	for n in {1..12}; do await_exit "patch$n" && assert_eq "$status" 0; done
	assert prints 15 jq length <(fields app)
	leasefs store generate leased key
	run -1 leasefs store patch leased key=chosen
	assert_contains "$output" 'generated for each lease'
}

@test "edit works on a private file that is gone afterwards" {
	editor 'echo a=1 >>"$1"; echo b=2 >>"$1"'
	leasefs store edit app
	editor 'stat -c "%a %n" "${1%/*}" "$1" >seen; cp "$1" "$1~"; sed -i "s/a=1/a=one/; /^b=/d" "$1"'
	leasefs store edit app
	assert prints '{"a":"one"}' fields app
	assert_match "$(cat seen)" "^700 $XDG_RUNTIME_DIR/leasefs.*600 "
	assert prints '' ls -A "$XDG_RUNTIME_DIR"
	chown 1000 "$XDG_RUNTIME_DIR"
	run -0 leasefs store edit app
	assert_contains "$output" 'app is unchanged'
	assert_match "$(cat seen)" '^700 /dev/shm/leasefs'
	refute test -e "$(sed -n '1s/^700 //p' seen)"
}

@test "a failed edit changes nothing" {
	local script complaint before
	leasefs store put app a=1
	before=$(state_digest)
	while IFS='|' read -r script complaint; do
		editor "$script"
		run -1 leasefs store edit app </dev/null
		assert_contains "$output" "nothing was changed: $complaint"
		refute_contains "$output" marker
	done <<-'EOT'
		echo a=2 >"$1"; exit 1|the editor failed
		echo marker >>"$1"|secret.env: line 2: no "="
		: >"$1"|secret.env: it holds no field
	EOT
	assert prints "$before" state_digest
	assert prints '' ls -A "$XDG_RUNTIME_DIR"
}

@test "the edited file goes when leasefs is killed" {
	local name
	leasefs store put app a=1
	editor 'echo a=2 >"$1"; exec sleep 100'
	for name in TERM HUP KILL; do
		background edit leasefs store edit app
		eventually grep -rq a=2 "$XDG_RUNTIME_DIR"
		stop edit "$name"
		eventually prints '' ls -A "$XDG_RUNTIME_DIR"
	done
	assert prints '{"a":"1"}' fields app
}

@test "an edit keeps what others changed meanwhile, and overwrites none of it" {
	leasefs store put app a=1 b=1
	editor 'leasefs store patch app b=theirs c=theirs; sed -i s/a=1/a=mine/ "$1"'
	leasefs store edit app
	assert prints '{"a":"mine","b":"theirs","c":"theirs"}' fields app
	editor 'leasefs store patch app a=theirs; printf "a=again\nb=mine\n" >"$1"'
	run -1 leasefs store edit app </dev/null
	assert_contains "$output" 'nothing was changed: somebody else has changed a meanwhile'
	assert prints '{"a":"theirs","b":"theirs","c":"theirs"}' fields app
	editor 'leasefs store rm app; echo d=mine >>"$1"'
	run -1 leasefs store edit app </dev/null
	assert_contains "$output" 'somebody else has removed it'
	assert prints '' leasefs store ls
}

@test "on a terminal a slip can be mended without typing all again" {
	need script
	leasefs store put app a=1
	editor 'if grep -q slip "$1"; then sed -i /slip/d "$1"; else printf "b=typed\nslip\n" >>"$1"; fi'
	on_terminal 'leasefs store edit app'
	shows 'Edit it again'
	press '\n'
	await_exit terminal
	assert_eq "$status" 0
	assert prints '{"a":"1","b":"typed"}' fields app
}

@test "import works as an ordinary user's first command" {
	install -d -o 1000 home
	echo A=1 >home/.env
	cd home
	unset LEASEFS_STATE_DIR XDG_RUNTIME_DIR
	export HOME=$PWD
	run -0 as_user 1000 leasefs store import app .env
	assert_eq "$output" ''
	assert prints A=1 as_user 1000 leasefs store export app
}

@test "an error of Vault's for a path that the store has mentions the provider, but not to a sandbox" {
	local hint='set provider = "local"'
	leasefs store put kv/app a=1
	config <<<'task "web" { startup_timeout = "1s", secret "s" { path = "kv/app" } }'
	VAULT_ADDR=http://127.0.0.1:8200 VAULT_TOKEN=none run -125 leasefs run -c leasefs.hcl -- true
	assert_contains "$output" "$hint"
	vault_start
	run -125 leasefs run -c leasefs.hcl -- true
	assert_contains "$output" "no such secret (404); the embedded store has this path"
	VAULT_TOKEN=dead run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" "$hint"
	run -1 leasefs doctor -c leasefs.hcl
	assert_contains "$output" "$hint"
	sed -i s,kv/app,kv/other, leasefs.hcl
	run -125 leasefs run -c leasefs.hcl -- true
	refute_contains "$output" "$hint"
	sandbox_daemon_start
	spec box <<<'startup_timeout = "1s", secret "s" { path = "kv/app" }'
	run -125 sandbox_task box true
	assert_contains "$output" 'no such secret'
	refute_contains "$output" "$hint"
}
