#!/usr/bin/env bats
# seconds: 40
load lib/harness
load lib/store

before_each() {
	head -c 32 /dev/urandom >right.key
	head -c 32 /dev/urandom >wrong.key
}

@test "a key is pruned only once rekey has moved everything off it" {
	leasefs store put a v=1
	old=$(active_key)
	leasefs keyring rotate
	leasefs store put b v=2
	leasefs keyring prune
	assert prints 'retired 1,active 1' keys 'map("\(.state) \(.entries)") | join(",")'
	assert prints '1 file rekeyed' leasefs keyring rekey
	assert prints "key $old is pruned" leasefs keyring prune
	assert prints 'active 2' keys '.[] | "\(.state) \(.entries)"'
	assert prints 1 leasefs store get a v
	assert prints '2 files verified' leasefs keyring verify
}

@test "a lost key costs its own entries and nothing else" {
	leasefs store put kept v=1
	leasefs keyring rotate
	leasefs store put app/gone v=2
	lost=$(active_key) file=$(active_key file)
	mv "$file" saved
	run -1 leasefs store get app/gone
	assert_contains "$output" "key $lost is lost"
	leasefs store put new v=3
	for action in verify rekey; do
		run -1 leasefs keyring "$action"
		assert_contains "$output" "entry app/gone: its key $lost is lost"
		refute_contains "$output" kept
	done
	leasefs keyring prune
	assert prints 'active 2,lost 1' keys 'map("\(.state) \(.entries)") | join(",")'
	assert prints 1 leasefs store get kept v
	mv saved "$file"
	assert prints 2 leasefs store get app/gone v
}

@test "a damaged key is kept while needed, and then set aside" {
	leasefs store put a v=1
	truncate -s 50 "$(active_key file)"
	leasefs keyring prune
	assert prints damaged keys '.[].state'
	leasefs store put a v=2
	leasefs keyring prune
	assert prints active keys '.[].state'
	assert test -s "$LEASEFS_STATE_DIR"/aside/*/*.key
}

@test "an unreadable entry is set aside by put and by rm, never overwritten" {
	leasefs store put a v=1
	leasefs store put b v=1
	echo junk | tee -a "$LEASEFS_STATE_DIR"/store/{a,b}
	cp "$LEASEFS_STATE_DIR"/store/{a,b} .
	assert mentions "set aside" sh -c 'leasefs store put a v=2 2>&1'
	leasefs store rm b
	cmp a "$LEASEFS_STATE_DIR"/aside/*/a
	cmp b "$LEASEFS_STATE_DIR"/aside/*/b
	leasefs keyring verify
}

@test "an entry of a newer format is refused by name, and keeps every key" {
	leasefs store put a v=1
	leasefs keyring rotate
	mark_as_newer "$LEASEFS_STATE_DIR/store/a"
	before=$(state_digest)
	for words in 'store get a' 'store put a v=2' 'store rm a' 'keyring '{verify,rekey,prune}; do
		# shellcheck disable=SC2086
		run -1 leasefs $words
		assert_match "$output" ' a: has format 2, from a newer leasefs'
	done
	assert prints "$before" state_digest
	leasefs store put b v=1
}

@test "a key of a newer format is refused by name, not taken for lost" {
	leasefs store put a v=1
	file=$(active_key file)
	mark_as_newer "$file"
	before=$(state_digest)
	run -1 leasefs store put a v=2
	assert_contains "$output" "$file: has format 2"
	assert prints "$before" state_digest
}

@test "a key file wraps an existing keyring, and is found again without a flag" {
	leasefs store put a v=1
	leasefs keyring rotate
	LEASEFS_KEY_FILE=right.key leasefs store ls
	(cd / && leasefs keyring rotate)
	assert prints true,true,true keys 'map(.wrapped) | join(",")'
	assert prints 1 leasefs store get a v
	mv right.key moved.key
	run -1 leasefs store get a v
	assert_contains "$output" "cannot read the key file $T/right.key"
	assert prints 1 leasefs store get a v --key-file moved.key
	assert prints 1 leasefs store get a v
}

@test "a wrong, short or absent key file changes nothing" {
	leasefs store put a v=1 --key-file <(cat right.key)
	echo short >short.key
	before=$(state_digest)
	for key in wrong.key short.key absent.key ''; do
		for words in 'store put a v=2' 'store rm a' 'keyring '{rotate,rekey,prune}; do
			# shellcheck disable=SC2086
			LEASEFS_KEY_FILE=$key run -1 leasefs $words
			assert_match "$output" "key file.*$key"
		done
	done
	assert prints "$before" state_digest
	assert prints 1 leasefs store get a v --key-file right.key
}

@test "a full disk loses nothing stored, and an entry can still be removed" {
	small_disk "$LEASEFS_STATE_DIR"
	leasefs store put a v=1
	leasefs store put b v=2
	leasefs keyring rotate
	fill_disk "$LEASEFS_STATE_DIR"
	before=$(state_digest)
	for words in 'store put a v=3' 'store put c v=3' 'keyring '{rotate,rekey}; do
		# shellcheck disable=SC2086
		run -1 leasefs $words
		assert_contains "$output" "No space left on device"
	done
	leasefs keyring prune
	assert prints 1 leasefs store get a v --key-file right.key
	assert prints "$before" state_digest
	leasefs store rm b
	leasefs keyring rekey
	assert prints 1 leasefs store get a v
}

@test "many first writers agree on one key" {
	use_plain_build
	seq 40 | xargs -P 40 -I {} leasefs store put e{} v={}
	assert prints 'active 40' keys '.[] | "\(.state) \(.entries)"'
}

@test "concurrent rotate, rekey and prune lose no write" {
	use_plain_build
	repeat() {
		until [[ -e stop ]]; do leasefs keyring "$1" || return; done
	}
	write_and_check() {
		local n
		for n in $(seq 150); do
			leasefs store put "$1" "v=$n" && prints "$n" leasefs store get "$1" v || return
		done
	}
	for action in rotate rekey prune; do background "$action" repeat "$action"; done
	for path in a b; do background "$path" write_and_check "$path"; done
	for name in a b rotate rekey prune; do
		[[ $name != rotate ]] || touch stop
		await_exit "$name" 100
		assert_eq "$name $status" "$name 0"
	done
	assert at_least 10 count_lines prune.log pruned
	leasefs keyring verify
}
