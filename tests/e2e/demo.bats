#!/usr/bin/env bats
# seconds: 15
load lib/harness

@test "the demo restarts its task on a new lease and on a new value, takes back a bad one, and leaves nothing behind" {
	run -0 "$REPO/docs/examples/demo" "$BIN"
	grep '^\[web\]' <<<"$output" >starts
	assert at_least 2 sh -c "grep -o 'DB_PASSWORD=[^ ]*' starts | sort -u | wc -l"
	assert mentions GREETING=goodbye tail -n 1 starts
	assert_match "$output" '\[api\] pid [0-9]+: API_KEY=oops.*api: rejected'
	sed '1,/^# All the answers/d' <<<"$output" >answers
	assert prints $'good-1\ngood-2' sed -E 's/^ *[0-9]+ 200 OK from pid [0-9]+ with //' answers
	refute findmnt -lt fuse.leasefs
	refute pgrep leasefs
	refute compgen -G "$TMPDIR/tmp.*"
}
