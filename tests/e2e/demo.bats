#!/usr/bin/env bats
# seconds: 10
load lib/harness

@test "the demo restarts its task on a new lease and on a new value, and leaves nothing behind" {
	run -0 "$REPO/docs/examples/demo" "$BIN"
	grep '^\[web\]' <<<"$output" >starts
	assert at_least 2 sh -c "grep -o 'DB_PASSWORD=[^ ]*' starts | sort -u | wc -l"
	assert mentions GREETING=goodbye tail -n 1 starts
	refute findmnt -lt fuse.leasefs
	refute pgrep leasefs
	refute compgen -G "$TMPDIR/tmp.*"
}
