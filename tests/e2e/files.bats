# seconds: 50
load lib/harness

before_each() {
	leasefs store put app user=al 'pw=a"b$c `d` \e'
	config <<-'EOT'
		task "web" {
		  secret "app" {
		    path = "app"
		    env  = { APP_USER = "user", APP_PW = "pw" }
		  }
		  template {
		    destination = "secrets/conf/app.txt"
		    data        = "user={{ (secret \"app\").Data.user }}\n"
		  }
		}
	EOT
}

start() {
	daemon_start && leasefs wait web
}

put() {
	leasefs store put app "$@" && leasefs refresh web
}

@test "secrets are regular files with exact bytes, true sizes and private modes" {
	start
	assert prints $'app\napp/pw\napp/user\nconf\nconf/app.txt' \
		sh -c "cd $MNT/web && find * | sort"
	assert prints 'regular file 2 400 0' stat -c '%F %s %a %u' "$MNT/web/app/user"
	assert prints 'directory 700' stat -c '%F %a' "$MNT/web/app"
	assert cmp <(printf al) "$MNT/web/app/user"
	assert prints $'current\nenv\nstatus.json' ls -A "$MNT/web/.leasefs"
	assert mentions ro,nosuid,nodev,relatime findmnt -n -o OPTIONS "$MNT"
}

@test "cp -r, tar, diff, grep -r and df work as on tmpfs" {
	start
	cp -r "$MNT/web" copy
	mkdir unpacked
	tar -C "$MNT/web" -cf all.tar .
	tar -C unpacked -xf all.tar
	diff -r -x .leasefs "$MNT/web" copy
	diff -r -x .leasefs "$MNT/web" unpacked
	cmp "$MNT/web/.leasefs/status.json" unpacked/.leasefs/status.json
	assert prints "$MNT/web/conf/app.txt" grep -rl user=al "$MNT"
	assert mentions "$MNT" df
}

@test "the variables are given for source and as an environ, byte for byte" {
	pw=$'a"b$c `d` \\e\n\'f\''
	leasefs store put app user=al "pw=$pw"
	start
	# shellcheck disable=SC2016
	assert prints "$pw" sh -c '. "$1"; printf %s "$APP_PW"' - "$MNT/web/.leasefs/env"
	assert cmp <(printf 'APP_PW=%s\0APP_USER=al\0' "$pw") "$MNT/web/.leasefs/current/.environ"
}

@test "a change is a new inode and IN_MOVED_TO, and leaves other files and the directory alone" {
	need inotifywait
	start
	before=$(stat -c '%i %y' "$MNT/web/app/user" "$MNT/web/conf/app.txt"; stat -c %i "$MNT/web")
	inode=$(stat -c %i "$MNT/web/app/pw")
	background watch inotifywait -m -e moved_to,create,delete,modify --format '%e %f' "$MNT/web/app"
	eventually grep -q established "$T/watch.log"
	exec {old}<"$MNT/web/app/pw"
	put user=al pw=new
	assert prints new cat "$MNT/web/app/pw"
	assert prints_other_than "$inode" stat -c %i "$MNT/web/app/pw"
	assert_eq "$(stat -c '%i %y' "$MNT/web/app/user" "$MNT/web/conf/app.txt"; stat -c %i "$MNT/web")" "$before"
	assert mentions 'a"b' cat <&"$old"
	eventually prints 'MOVED_TO pw' tail -n +3 "$T/watch.log"
}

@test "fields come and go with the secret" {
	start
	put user=al pw=x extra=1
	assert prints 1 cat "$MNT/web/app/extra"
	put user=al pw=x
	assert prints $'pw\nuser' ls "$MNT/web/app"
	run -1 cat "$MNT/web/app/extra"
	assert_contains "$output" 'No such file'
}

@test "a descriptor on current/ keeps its generation, which goes once it is closed" {
	start
	first=$MNT/web/.leasefs/$(readlink "$MNT/web/.leasefs/current")
	exec {pin}<"$MNT/web/.leasefs/current/"
	put user=bo pw=x
	second=$MNT/web/.leasefs/$(readlink "$MNT/web/.leasefs/current")
	put user=cy pw=x
	eventually refute test -e "$second"
	assert prints al cat "/dev/fd/$pin/app/user"
	assert prints true status_of web .environment_behind
	exec {pin}<&-
	eventually refute test -e "$first"
	assert prints false status_of web .environment_behind
}

@test "the 65th pinned generation is refused" {
	start
	for n in $(seq 64); do
		exec {pin}<"$MNT/web/.leasefs/current/"
		PATH=$PLAIN_BIN:$PATH put user=al "pw=$n"
	done
	run -2 ls "$MNT/web/.leasefs/current/"
	assert_contains "$output" 'Too many open files'
	eventually grep -q 'limit of 64' "$T/daemon.log"
	exec {pin}<&-
	eventually ls "$MNT/web/.leasefs/current/"
}

@test "every change is refused with EROFS, even through a mount made writable" {
	start
	mkdir writable
	mount --bind "$MNT" writable
	mount -o remount,bind,rw writable
	for root in "$MNT" writable; do
		file=$root/web/app/user
		for change in "echo >$file" "echo >>$file" "rm -f $file" "mv $file $file.2" "chmod 777 $file" \
			"touch $root/web/new" "mkdir $root/new" "ln -s a $root/web/l" "ln $file $file.2" \
			"mkfifo $root/web/f" "rmdir $root/web/conf" "truncate -s 0 $file"; do
			run ! sh -c "$change"
			assert_contains "$output" 'Read-only file system'
		done
	done
	assert prints al cat "$MNT/web/app/user"
}

@test "extended attributes give the state, the generation and the error" {
	need getfattr
	start
	attribute() { getfattr --only-values -n "user.leasefs.$1" "$MNT/web/app/user" 2>/dev/null; }
	assert prints fresh attribute state
	assert prints 1 attribute generation
	refute attribute error
	leasefs store rm app
	eventually prints stale attribute state
	assert mentions 'no such secret' attribute error
	assert prints al cat "$MNT/web/app/user"
}

@test "owners and modes are enforced by the kernel, and outlast a change" {
	config <<-'EOT'
		task "web" {
		  template {
		    destination = "mine"
		    uid         = 1000
		    perms       = "0400"
		    data        = "{{ (secret \"app\").Data.user }}"
		  }
		  template {
		    destination = "public"
		    perms       = "0644"
		    data        = "{{ (secret \"app\").Data.user }}"
		  }
		}
		task "team" {
		  user  = "1000"
		  group = "2000"
		  secret "app" { path = "app" }
		}
	EOT
	start
	put user=bo
	assert prints bo as_user 1000 cat "$MNT/web/mine"
	run -1 as_user 1001 cat "$MNT/web/mine"
	assert_contains "$output" 'Permission denied'
	assert prints $'1000 400\n0 644' stat -c '%u %a' "$MNT/web/mine" "$MNT/web/public"
	eventually prints bo as_user 2000 cat "$MNT/team/app/user"
	assert prints $'1000:2000 750\n1000:2000 440' stat -c '%u:%g %a' "$MNT/team" "$MNT/team/app/user"
	refute -2 as_user 1001 ls "$MNT/team"
}

@test "a bind of one file goes stale instead of giving a dead credential" {
	start
	touch bound
	mount --bind "$MNT/web/app/user" bound
	exec {held}<bound
	put user=bo pw=x
	eventually refute cat bound
	run -1 cat bound
	assert_contains "$output" 'Stale file handle'
	assert prints al cat <&"$held"
	eventually grep -q 'bind the directory' "$T/daemon.log"
}

@test "a field whose name cannot be a file name is percent-encoded" {
	config <<-'EOT'
		task "web" {
		  secret "s" {
		    path     = "absent"
		    optional = true
		    default  = { "../x" = "1", ".." = "2", "" = "3", "..%2Fx" = "4", "n" = 5 }
		  }
		}
	EOT
	start
	assert prints 4 cat "$MNT/web/s/..%2Fx"
	assert prints 1 cat "$MNT/web/s/..%2Fx%~"*
	assert prints 235 cat "$MNT/web/s/%2E%2E" "$MNT/web/s/%" "$MNT/web/s/n"
}
