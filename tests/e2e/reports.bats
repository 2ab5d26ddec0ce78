# What a sandbox can make of reports and groups.
# seconds: 15
# shellcheck disable=SC2016 # the scripts are for their own interpreters
load lib/harness
load lib/sandbox

setup_file() {
	vault_start
}

before_each() {
	kv_put kv/word value=good-1
	sandbox_daemon_start
}

# word_spec NAME SETTING...: its file "word" restarts it.
word_spec() {
	spec "$1" <<-EOT
		$2
		template {
		  destination = "word"
		  data        = "{{ with secret \"kv/word\" }}{{ .Data.data.value }}{{ end }}"
		  splay       = "0s"
		  ${3-}
		}
	EOT
}

# report PATH BYTE COUNT: sends so many reports of that one byte, each on a line of its own, and
# prints the last result.
report() {
	perl -e 'my ($path, $byte, $count) = @ARGV; my ($size, @lines, $result) = 3208;
		for (1 .. $count) {
			open(my $line, "<", $path) or die "$path: $!";
			push @lines, $line;
			$result = ioctl($line, 0x40004cf5 | $size << 16, my $data = chr($byte) x $size) // "$!";
		}
		print $result' "$@"
}

@test "a sandbox validates its own files, in its own namespace" {
	word_spec web '' 'validate {
		  command = "sh"
		  args    = ["-c", "test -d /mnt/secrets && grep -q good word"]
		}'
	sandbox_start web
	name=$(sandbox_name web)
	kv_put kv/word value=bad
	run -1 leasefs refresh "$name"
	assert prints good-1 sandbox_cat "$(sandbox_pid web)" word
	kv_put kv/word value=good-2
	leasefs refresh "$name"
	eventually prints 2 count_lines out/web.starts
	assert prints good-2 sandbox_cat "$(sandbox_pid web)" word
}

@test "a report that is malformed, misplaced or one too many is refused, and the notifier is not disturbed" {
	word_spec web ''
	sandbox_start web
	name=$(sandbox_name web)
	control=$MNT/.sandboxes/$name/.leasefs
	assert prints 'Invalid argument' report "$control" 255 1
	assert prints 'Inappropriate ioctl for device' report "$control/status.json" 0 1
	assert prints 'Too many users' report "$control" 0 32
	eventually prints command status_of "$name" '.notifiers[].key'
	leasefs wait "$name" --applied
	assert prints 1 count_lines out/web.starts
}

@test "callers that are not proven share a group only with their own uid" {
	never='restart_group = "web"
		ready {
		  command = ["grep", "-q", "good-1", "/mnt/secrets/word"]
		  timeout = "1h"
		}'
	for task in holder own stranger; do
		word_spec "$task" "$never"
	done
	sandbox_start holder
	sandbox_start own
	SANDBOX_UID=1001 sandbox_start stranger
	kv_put kv/word value=good-2
	for task in holder own stranger; do
		leasefs refresh "$(sandbox_name "$task")"
		eventually prints_other_than null status_of "$(sandbox_name "$task")" '.notifiers[].turn'
	done
	eventually prints 2 count_lines out/stranger.starts
	assert prints 2 count_lines out/holder.starts
	assert prints waiting status_of "$(sandbox_name own)" '.notifiers[].turn'
	assert mentions 'is not proven' leasefs status "$(sandbox_name own)"
}
