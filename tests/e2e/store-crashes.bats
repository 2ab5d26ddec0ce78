#!/usr/bin/env bats
# seconds: 140
# strace stops a command at each call that changes the disk, so the product needs no switch for it.
load lib/harness
load lib/store

CALLS='/^(write|fsync|syncfs|rename|link|symlink|unlink|mkdir)(at|at2)?$'

# Three entries on two retired keys, and a third retired key that nothing needs.
before_each() {
	need strace
	use_plain_build
	for path in a b c; do
		leasefs store put "$path" v=old
		[[ $path == b ]] || leasefs keyring rotate
	done
	leasefs keyring rotate
}

all_readable() {
	leasefs keyring verify && assert_match "$(leasefs store get a v)" '^(old|new)$' &&
		prints old leasefs store get b v && prints old leasefs store get c v
}

restore() {
	rm -rf "$LEASEFS_STATE_DIR" && { [[ ! -e start ]] || cp -a start "$LEASEFS_STATE_DIR"; }
}

# at_every_step CHECK WORD...: runs `leasefs WORD...` from the present state, once killed and once
# failed at each call. CHECK must hold after that, and after the command was repeated and tidied up.
at_every_step() {
	local check=$1 count call n fault
	shift
	[[ ! -e $LEASEFS_STATE_DIR ]] || cp -a "$LEASEFS_STATE_DIR" start
	strace -qo trace -e "trace=$CALLS" leasefs "$@"
	assert at_least 3 count_lines trace
	while read -r count call; do
		for n in $(seq "$count"); do
			for fault in signal=KILL error=EIO; do
				echo "$fault at $call $n"
				restore
				run strace -qo faulted -e "inject=$call:$fault:when=$n" leasefs "$@"
				assert grep -qE 'killed by SIGKILL|INJECTED' faulted
				[[ $call != *sync && $call != rename* ]] || assert_ne "$status" 0
				"$check"
				leasefs "$@"
				leasefs keyring rekey
				leasefs keyring prune
				"$check"
				assert prints '' find "$LEASEFS_STATE_DIR" -name '.*'
			done
		done
	done < <(cut -d'(' -f1 trace | grep -v '^+' | sort | uniq -c)
}

@test "an interrupted put leaves every entry readable" {
	at_every_step all_readable store put a v=new
}

@test "an interrupted rotate leaves every entry readable" {
	at_every_step all_readable keyring rotate
}

@test "an interrupted rekey leaves every entry readable" {
	at_every_step all_readable keyring rekey
}

@test "an interrupted prune leaves every entry readable" {
	at_every_step all_readable keyring prune
}

@test "an interrupted wrapping leaves every entry readable" {
	head -c 32 /dev/urandom >key
	at_every_step all_readable keyring rotate --key-file key
}

@test "an interrupted first put leaves a keyring that works" {
	verifies() { leasefs keyring verify; }
	rm -r "$LEASEFS_STATE_DIR"
	at_every_step verifies store put a v=new
}

# steps WORD...: the command's syncs, renames and removals, each with the last part of its path.
steps() {
	strace -qyo trace -e 'trace=/^(fsync|rename|unlink)' leasefs "$@" >/dev/null &&
		sed -nE 's/^(fsync|rename|unlink).*[/"]([^/">]+)[">].*/\1 \2/p' trace |
		sed -E 's/\.new-.*/new/; s/[0-9a-f]{16}\.key/key/' | paste -sd,
}

@test "a key is durable before it is used, and a file before its old key goes" {
	leasefs keyring rekey
	assert_match "$(steps keyring prune)" '^fsync store,.*unlink key'
	rm -r "$LEASEFS_STATE_DIR"
	key="fsync new,rename key,fsync keyring,fsync state,fsync ${T##*/},rename active"
	assert prints "$key,fsync new,rename a,fsync store" steps store put a v=1
}
