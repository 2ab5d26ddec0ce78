#!/usr/bin/env bats
# seconds: 8
# Paths of which a user controls a part. User 1000 owns home; private is root's.
load lib/harness

before_each() {
	install -d -o 1000 -g 1000 home
	mkdir -m 700 private
	mkdir -m 1777 sticky
	mkdir -m 777 open
	echo roots >private/token
	as_user 1000 sh -c 'umask 077; echo users >home/token'
}

# refused KIND VERB PATH
refused() {
	run -1 open-path "${@:2}" && assert_contains "$output" "is a $1 that another user controls"
}

@test "a user's link reaches only what is theirs" {
	for dir in home sticky open; do
		as_user 1000 ln -s "$T/private/token" "$dir/file"
		as_user 1000 ln -s ../home/../private "$dir/dir"
		as_user 1000 ln -s "$T/private/new" "$dir/dangling"
		as_user 1000 ln -s /proc/self/fd/7 "$dir/descriptor"
		refused link read "$dir/file"
		refused link read "$T/$dir/dir/token"
		refused link read "$dir/descriptor" 7<private/token
		refused link append "$dir/file"
		refused link append "$dir/dangling"
		refused link append "$dir/dir/new"
		refused link mkdir "$dir/dangling"
		refused link mkdir "$dir/dir/new/deeper"
		as_user 1000 ln -s "$T/home/token" "$dir/own"
		assert prints users open-path read "$dir/own"
	done
	ln -s home/file roots
	refused link read roots
	assert prints private/token:roots grep -r '' private
	assert prints token ls -A private

	as_user 1000 sh -c 'mkdir home/logs && ln -s logs home/current'
	open-path append home/current/log
	open-path append home/current/log
	assert prints 2 count_lines home/logs/log
}

@test "a daemon that is not root is guarded too" {
	install -o 1001 -m 600 private/token daemons
	as_user 1000 ln -s ../daemons home/link
	run -1 as_user 1001 open-path read home/link
	assert_contains "$output" 'another user controls'
}

@test "a hard link reaches nothing of another's" {
	for dir in home sticky open; do
		ln private/token "$dir/hard"
		refused 'hard link' read "$dir/hard"
		refused 'hard link' append "$dir/hard"
	done
	assert prints roots open-path read private/token
	as_user 1000 ln home/token home/again
	assert prints users open-path read home/again
}

@test "what a user can rename shows only what they could read" {
	cp -a private home/moved
	cp -a private open/moved
	ln -s ../private/token home/link
	refused directory read home/moved/token
	refused directory read open/moved/token
	refused link read home/link
	chmod 755 home/moved
	assert prints roots open-path read home/moved/token
	chmod 640 home/moved/token
	refused directory read home/moved/token
	chgrp 1000 home/moved/token
	assert prints roots open-path read home/moved/token

	cp -a private sticky/stays
	assert prints roots open-path read sticky/stays/token
	install -m 600 private/token home/given
	assert prints roots open-path read home/given
}

@test "a user's FIFO holds nobody, and their file in a sticky directory gets no log" {
	as_user 1000 mkfifo home/fifo
	run -1 open-path read home/fifo
	assert_contains "$output" "another user's FIFO"
	as_user 1000 touch sticky/log
	run -1 open-path append sticky/log
	assert_contains "$output" "another user's file in a shared directory"
}

@test "root's links, projected tokens, descriptors and /proc work" {
	ln -s private link
	assert prints roots open-path read link/../link/./token
	mkdir sticky/..2026
	install -o 1000 -m 600 home/token sticky/..2026/token
	ln -s ..2026 sticky/..data
	ln -s ..data/token sticky/token
	assert prints users open-path read sticky/token
	assert prints users as_user 1000 open-path read sticky/token

	assert prints piped open-path read /dev/stdin < <(as_user 1000 echo piped)
	assert prints piped open-path read <(echo piped)
	exec 7<private/token
	rm private/token
	assert prints roots open-path read /dev/fd/7
	assert prints open-path open-path read /proc/self/comm
	assert prints users open-path read "/proc/self/root$T/home/token"
	mkfifo fifo
	background writer sh -c 'echo late >fifo'
	assert prints late open-path read fifo
}

@test "in a user namespace the host's root is no stranger" {
	ln -s home/token link
	assert prints users as_user 1000 unshare -Ur open-path read "$T/link"
}

@test "directories get their modes whatever the umask, and errors name the path" {
	(umask 077 && open-path mkdir a/b/c/)
	assert prints $'755\n755\n750' stat -c %a a a/b a/b/c
	open-path mkdir private
	assert prints 700 stat -c %a private
	run -1 open-path mkdir private/token/x
	assert_eq "$output" 'cannot create private/token/x: token is not a directory'
	run -1 open-path read a/absent
	assert_eq "$output" 'a/absent: No such file or directory'
	ln -s loop loop
	run -1 open-path read loop
	assert_eq "$output" 'loop: Too many levels of symbolic links'
}
