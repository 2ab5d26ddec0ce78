# A sandbox's spec and templates are read by a confined process, whose end costs that task alone.
# seconds: 40
# shellcheck disable=SC2016 # templates have variables of their own
load lib/harness
load lib/renderer
load lib/sandbox

setup_file() {
	need bwrap
	vault_start
}

# A value that starts with "slow" takes all the time that a template has, and "large" much memory.
task_spec() {
	kv_put "kv1/$1" key=one
	spec "$1" <<-EOT
		template {
		  destination = "t"
		  change_mode = "noop"
		  data = <<END
		{{- \$key := (secret "kv1/$1").Data.key -}}
		{{- if regexMatch "^slow" \$key }}{{ range loop 90000 }}{{ \$_ := sha256Hex (printf "%01000000d" 0) }}{{ end }}{{ end -}}
		{{- if eq \$key "large" }}{{ \$_ := printf "%01000000d" 0 | replaceAll "0" "1234567" }}{{ end -}}
		{{ \$key }}
		END
		}
	EOT
}

two_tasks() {
	sandbox_daemon_start
	task_spec web && sandbox_start web
	task_spec other && sandbox_start other
	WEB=$(sandbox_name web) WORKER=$(worker_pid)
}

# change TASK VALUE
change() {
	kv_put "kv1/$1" "key=$2"
	background refresh leasefs refresh "$(sandbox_name "$1")"
}

shows() {
	prints "$2" sandbox_cat "$(sandbox_pid "$1")" t
}

web_is() {
	mentions "$1" status_of "$WEB" '.files[0] | "\(.state): \(.error)"'
}

signal_renderer() {
	RENDERER=$(renderer_pids) && signal "$1" "$RENDERER"
}

# Neither task was restarted, nor the worker.
nothing_else_happened() {
	prints "$WORKER" worker_pid && prints $'1\n1' grep -ch '' out/web.starts out/other.starts
}

# limit_renderers BYTES|unlimited: how much the heap of those that are forked from now on may grow.
# What it starts with depends on the system's libraries.
limit_renderers() {
	local server limit=$1
	server=$(render_server_pid) || return
	[[ $1 == unlimited ]] || limit=$(($1 + 1024 * $(awk '/^VmData:/ { print $2 }' "/proc/$server/status")))
	setpriv --reuid "$(ps -o ruid= -p "$server" | xargs)" --regid "$(ps -o rgid= -p "$server" | xargs)" --clear-groups \
		prlimit --pid "$server" --data="$limit:"
}

@test "a renderer has no rights, one descriptor, limits, and no other task's secret" {
	use_plain_build
	two_tasks
	change other 7f3a9c1e-only-the-other
	eventually shows other 7f3a9c1e-only-the-other
	eventually refute renderer_pids
	change web slow-5d2b8e4f-its-own
	echo slow-5d2b8e4f-its-own >own
	eventually renderer_is_at_length
	signal STOP "$RENDERER"
	assert memory-scan own "$RENDERER"
	assert prints $'CapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2' grep -E '^(CapEff|NoNewPrivs|Seccomp):' "/proc/$RENDERER/status"
	assert_match "$(readlink "/proc/$RENDERER"/fd/*)" '^socket:\[[0-9]+\]$'
	assert grep -qE '^Max address space +536870912 +536870912 ' "/proc/$RENDERER/limits"
	assert grep -qE '^Max cpu time +30 +30 ' "/proc/$RENDERER/limits"
	assert grep -qE '^VmLck:\s+[1-9]' "/proc/$RENDERER/status"
	refute grep -E 'memfd:|rw-s' "/proc/$RENDERER/maps"
	printf '%s\n' 7f3a9c1e-only-the-other "$(<other.token)" "$(<web.token)" "$VAULT_TOKEN" >others
	assert memory-scan others "$WORKER" >/dev/null
	refute memory-scan others "$RENDERER" "$(render_server_pid)"
	assert alive "$RENDERER"
}

@test "a renderer that is killed leaves the last good file, and the template is tried again" {
	two_tasks
	change web slow
	killed() { signal_renderer KILL; web_is 'stale: the renderer was killed by SIGKILL'; }
	eventually killed
	assert shows web one
	change other two
	eventually shows other two
	eventually -t 40 web_is 'ran for longer than the limit of 5000 ms'
	change web two
	eventually shows web two
	assert nothing_else_happened
}

@test "a renderer that is stopped holds up no other task, and is killed" {
	two_tasks
	change web slow
	eventually signal_renderer STOP
	change other two
	plain_spec new
	sandbox_start new
	eventually shows other two
	eventually -t 40 gone "$RENDERER"
	assert shows web one
	change web two
	eventually -t 40 shows web two
	assert nothing_else_happened
}

@test "a template that crashes its renderer mends by itself once it can" {
	use_plain_build
	two_tasks
	limit_renderers 3000000
	change web large
	eventually web_is 'stale: the renderer was killed by SIGABRT'
	assert shows web one
	change other two
	eventually shows other two
	limit_renderers unlimited
	eventually shows web large
	eventually web_is 'fresh: null'
	assert nothing_else_happened
}

@test "a spec that crashes its renderer is not registered, and others are" {
	use_plain_build
	two_tasks
	limit_renderers 3000000
	printf 'template {\ndestination = "t"\ndata = "{{ if false }}{{ %s }}{{ end }}"\n}\n' "$(printf '.a%.0s' {1..200000})" >dense.hcl
	run -125 sandbox_exec leasefs-notify --socket "$T/socket/s" --spec "$T/dense.hcl" --at /mnt/secrets --timeout 3s -- true
	assert_contains "$output" 'the renderer was killed by SIGABRT'
	plain_spec small
	run -0 sandbox_task small true
	limit_renderers unlimited
	run -0 sandbox_task dense true
	assert nothing_else_happened
}

@test "a server of renderers that is killed or stopped is replaced" {
	two_tasks
	for how in KILL STOP; do
		server=$(render_server_pid)
		signal "$how" "$server"
		change web "after-$how"
		eventually shows web "after-$how"
		eventually gone "$server"
	done
	assert nothing_else_happened
}

@test "a new worker restores a sandbox, and has a renderer of its own" {
	two_tasks
	signal KILL "$WORKER"
	eventually prints_other_than "$WORKER" worker_pid
	WORKER=$(worker_pid)
	eventually web_is 'fresh: null'
	change web two
	eventually shows web two
	assert nothing_else_happened
}

@test "a spec in UTF-16 is read without the disk" {
	sandbox_daemon_start
	plain_spec web
	iconv -t UTF-16 web.hcl >wide.hcl
	run -0 --separate-stderr sandbox_task wide cat /mnt/secrets/name
	assert_eq "$output" web
}

@test "the functions that call a library work where nothing can be opened" {
	sandbox_daemon_start
	spec web <<-'EOT'
		template {
		  destination = "t"
		  data = "{{ sprig_sha1sum `a` }} {{ sprig_sha512sum `a` | sprig_trunc 8 }} {{ parseYAML `a: 1` | toTOML }}"
		}
	EOT
	sandbox_start web
	assert shows web "$(printf a | sha1sum | cut -c-40) $(printf a | sha512sum | cut -c-8) a = 1"
}
