# seconds: 25
load lib/harness

setup_file() {
	vault_start
	kv_put kv/app key=value
}

before_each() {
	config <<-'EOT'
		task "web" {
		  startup_timeout = "60s"
		  secret "app" { path = "kv/app" }
		  template {
		    destination = "app.txt"
		    data        = "{{ (secret \"kv/app\").Data.data.key }}"
		  }
		}
		task "hasty" {
		  startup_timeout = "1s"
		  secret "app" { path = "kv/app" }
		}
		task "faulty" {
		  secret "good" { path = "kv/app" }
		  secret "missing" { path = "kv/nothing" }
		  secret "denied" { path = "sys/mounts" }
		  template {
		    destination = "failed"
		    data        = "{{ (secret \"kv/app\").Data.data.typo }}"
		  }
		}
	EOT
}

after_each() {
	signal CONT vault
}

is_waiting() {
	grep -qE 'request_wait_answer|fuse' "/proc/$(pid_of "$1")/wchan"
}

@test "an open waits for the first value, through a worker crash, while ls and stat do not" {
	signal STOP vault
	daemon_start
	background field cat "$MNT/web/app/key"
	background rendered cat "$MNT/web/app.txt"
	background unknown cat "$MNT/web/app/no-such-field"
	eventually is_waiting field
	eventually is_waiting rendered
	assert prints app timeout 5 ls "$MNT/web"
	assert prints '' timeout 5 ls "$MNT/web/app"
	assert timeout 5 stat "$MNT/web/app.txt"
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	signal CONT vault
	for reader in field rendered; do
		await_exit "$reader"
		assert prints value cat "$T/$reader.log"
	done
	await_exit unknown
	assert mentions 'No such file' cat "$T/unknown.log"
}

@test "a waiting open can be interrupted, and ends with ETIMEDOUT" {
	signal STOP vault
	daemon_start
	background reader cat "$MNT/web/app/key"
	eventually is_waiting reader
	stop reader
	assert_eq "$status" 143
	run -1 cat "$MNT/hasty/app/key"
	assert_contains "$output" 'timed out'
}

@test "a waiting open ends before the kernel's request timeout would end the mount" {
	sed -i 's/"60s"/"1h"/' "$T/leasefs.hcl"
	mkdir -p settings/fuse
	echo 15 >settings/fuse/max_request_timeout
	mount --bind settings /proc/sys/fs
	signal STOP vault
	daemon_start
	run timeout 60 cat "$MNT/web/app/key"
	umount /proc/sys/fs
	assert_contains "$output" 'timed out'
}

@test "a waiting open ends when its task is removed" {
	signal STOP vault
	daemon_start
	background reader cat "$MNT/web/app/key"
	eventually is_waiting reader
	leasefs task rm web
	await_exit reader
	assert mentions 'No such file' cat "$T/reader.log"
}

@test "missing, denied and failed files each have their errno, and spare their neighbour" {
	daemon_start
	assert prints value cat "$MNT/faulty/good/key"
	run -1 cat "$MNT/faulty/missing/key"
	assert_contains "$output" 'Required key not available'
	run -1 cat "$MNT/faulty/denied/key"
	assert_contains "$output" 'Key was rejected by service'
	run -1 cat "$MNT/faulty/failed"
	assert_contains "$output" 'Bad message'
	assert prints 'failed false' status_of faulty '"\(.state) \(.ready)"'
	assert prints ./good/key sh -c "tar -C $MNT/faulty --exclude .leasefs -c . | tar -t | grep -v /$"
}

@test "the env file is never partial: it has no value until every variable has" {
	config <<-'EOT'
		task "web" {
		  secret "app" {
		    path = "kv/app"
		    env  = { A = "key" }
		  }
		  secret "late" {
		    path = "kv/late"
		    env  = { B = "key" }
		  }
		}
	EOT
	daemon_start
	assert prints value cat "$MNT/web/app/key"
	run -1 cat "$MNT/web/.leasefs/env"
	assert_contains "$output" 'Required key not available'
	kv_put kv/late key=here
	eventually prints $'A="value"\nB="here"' cat "$MNT/web/.leasefs/env"
}
