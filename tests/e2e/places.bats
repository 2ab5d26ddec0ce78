# `link` and `copy_to` on the host, and the notifier without a command or with --exec.
# seconds: 25
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

before_each() {
	leasefs store put app word=one
}

# web ATTRIBUTES: a daemon whose task has the file app.conf, with these.
web() {
	config <<-EOT
		task "web" {
		  template {
		    destination = "app.conf"
		    data        = "{{ with secret \"app\" }}{{ .Data.word }}{{ end }}"
		    splay       = "0s"
		    $1
		  }
		}
	EOT
	if [[ -e daemon.pid ]]; then leasefs reload; else daemon_start; fi
}

@test "links and copies are there before the command starts, and change before its signal" {
	web 'link = ["etc/a/one.conf", "two.conf"]
		copy_to = "srv/b/copy.conf"
		perms = "6750"
		uid = 1000
		change_mode = "signal"
		change_signal = "HUP"'
	umask 077
	notifier_start web sh -c 'show() { echo $(cat etc/a/one.conf two.conf srv/b/copy.conf); }
		trap show HUP; show; while :; do sleep 1 & wait; done'
	eventually grep -qx oneoneone web.log
	assert prints "$MNT/web/app.conf" readlink etc/a/one.conf
	assert prints $'regular file 750 1000\ndirectory 755 0' stat -c '%F %a %u' srv/b/copy.conf srv/b
	exec {old}<srv/b/copy.conf
	leasefs store put app word=two
	eventually at_least 2 count_lines web.log '^[a-z]+$'
	eventually grep -qx twotwotwo web.log
	assert_eq "$(cat <&"$old")" one
	assert prints copy.conf ls -A srv/b
}

@test "leasefs run makes them too, and replaces the link of an earlier run" {
	web 'link = "app.conf"'
	for _ in 1 2; do assert prints one leasefs run -c leasefs.hcl -- cat app.conf; done
}

@test "a notifier without a command keeps copies and runs scripts, whatever else a block asks for" {
	web 'copy_to = "copy"'
	background web leasefs-notify --dir "$MNT/web"
	eventually prints one cat copy
	leasefs store put app word=two
	eventually prints two cat copy
	eventually prints 1 status_of web '.generations | length'
	web 'copy_to = "copy"
		change_mode = "script"
		change_script {
		  command = "cp"
		  args = ["copy", "seen"]
		}'
	leasefs store put app word=three
	eventually prints three cat seen
	stop web
	assert_eq "$status" 0
}

@test "a copy that cannot be made is tried again, and the signal waits for it" {
	web 'copy_to = "dir/copy"
		change_mode = "signal"
		change_signal = "HUP"'
	notifier_start web sh -c 'trap "echo got \$(cat dir/copy)" HUP; echo up; while :; do sleep 1 & wait; done'
	eventually grep -qx up web.log
	rm -r dir && touch dir
	leasefs store put app word=two
	eventually grep -q 'copy_to .*/dir/copy: dir is not a directory; trying again' web.log
	rm dir
	eventually grep -qx 'got two' web.log
	assert prints 1 count_lines web.log ^got
}

@test "a link never takes the place of a file, and the command does not start without it" {
	echo precious >app.conf
	web 'link = "app.conf"'
	run -125 leasefs-notify --dir "$MNT/web" -- touch started
	assert_contains "$output" "link $T/app.conf: it exists, and is not a link"
	assert prints precious cat app.conf
	refute test -e started
}

@test "root follows its own links on the way, but none that a user could have made or moved" {
	mkdir -m 700 private
	install -d -o 1000 home
	mkdir -m 1777 sticky
	as_user 1000 ln -s "$T/private" home/users
	as_user 1000 ln -s "$T/private" sticky/users
	ln -s "$T/private" home/roots
	for place in 'link = "home/users/x"' 'copy_to = "home/roots/x"' 'copy_to = "sticky/users/new/x"'; do
		web "$place"
		run -125 leasefs-notify --dir "$MNT/web" -- true
		assert_contains "$output" 'is a link that another user controls'
	done
	as_user 1000 ln -s "$T/private/x" home/last
	web 'copy_to = "home/last"'
	leasefs-notify --dir "$MNT/web" -- true
	assert prints '' ls -A private

	ln -s private roots
	web 'copy_to = "roots/x"'
	leasefs-notify --dir "$MNT/web" -- true
	assert prints one cat private/x
}

@test "check refuses a place that is no file, is taken, or does not fit its block" {
	while IFS='|' read -r body complaint; do
		printf 'task "web" {\n%b\n}\n' "$body" | config
		run -2 leasefs check -c leasefs.hcl
		assert_contains "$output" "$complaint"
	done <<-'EOT'
		secret "a" {\npath = "a"\nlink = "/etc/a/"\n}|4:8: link must be the absolute path of a file
		secret "a" {\npath = "a"\ncopy_to = "/etc/a"\n}|4:1: copy_to takes one file
		template {\ndestination = "a"\ndata = ""\nlink = "/a"\ncopy_to = ["/a"]\n}|/a is already another link or copy
		linger = "25h"|within the limit of 24h
		token {}|token needs the task's own login
	EOT
}

@test "--exec runs a command once, in the notifier's place, with the variables of the moment" {
	config <<<$'task "web" {\nsecret "app" {\npath = "app"\nenv = { WORD = "word" }\nsplay = "0s"\n}\n}'
	daemon_start
	background once leasefs-notify --dir "$MNT/web" --exec -- sh -c 'echo "$$ $WORD $LEASEFS_DIR"; exec sleep 600'
	eventually grep -qx "$(pid_of once) one $MNT/web" once.log
	leasefs store put app 'word=${leasefs:WORD} $HOME'
	eventually prints '${leasefs:WORD} $HOME' leasefs-notify --dir "$MNT/web" --exec -- printenv WORD
	assert prints 1 count_lines once.log
	stop once
	assert_eq "$status" 143
	run -127 leasefs-notify --dir "$MNT/web" --exec -- no-such-program

	assert prints '${leasefs:WORD}' leasefs-notify --dir "$MNT/web" -- echo '${leasefs:WORD}'
	assert prints '<${leasefs:WORD} $HOME> ${WORD} ${NONE}' \
		leasefs-notify --dir "$MNT/web" --expand -- echo '<${leasefs:WORD}>' '${WORD}' '${leasefs:NONE}'
	run -127 leasefs-notify --dir "$MNT/web" --expand -- '${leasefs:WORD}'
	refute_contains "$output" HOME
}
