# seconds: 25
load lib/harness

LIMIT=$((16 * 1024 * 1024))

before_each() {
	use_plain_build
}

# check: under caps on memory and processor time that anything worse than linear would pass.
check() {
	prlimit --as=$((1024 * 1024 * 1024)) --cpu=20 leasefs check -c leasefs.hcl "$@"
}

refused() {
	run -2 check "${@:2}"
	assert_contains "$output" "$1"
}

# repeat COUNT FORMAT: FORMAT with each number up to COUNT.
repeat() {
	FORMAT=$2 awk -v count="$1" 'BEGIN { for (i = 1; i <= count; i++) printf ENVIRON["FORMAT"], i }'
}

@test "20,000 tasks load, and one more is refused" {
	repeat 20000 'task "t%d" { user = "nobody" env { A = 1 } secret "a" { path = "a" }
		template { destination = "b" data = "{{ env `A` }}" } }' | config
	assert mentions "20000 tasks" check
	echo 'task "last" {}' >>leasefs.hcl
	refused "limit of 20000 tasks"
}

@test "4,096 secrets in a task load, and one more is refused" {
	config <<<"task \"t\" { $(repeat 4096 'secret "s%d" { path = "a" }') }"
	assert mentions "4096 secrets" check
	config <<<"task \"t\" { $(repeat 4097 'secret "s%d" { path = "a" }') }"
	refused "limit of 4096 secrets"
}

@test "16 MiB load, and one more byte is refused, in one file or in two" {
	{
		echo 'task "t" { env {'
		repeat 1200000 'V%d = 1 '
		echo '} }'
	} | config
	printf '%*s' $((LIMIT - $(stat -c %s leasefs.hcl))) '' >padding
	cat padding >>leasefs.hcl
	assert mentions "1 task" check
	echo >more.hcl
	refused "limit of 16 MiB" -c more.hcl
	echo >>leasefs.hcl
	refused "limit of 16 MiB"
}

@test "text made to be read again and again is read once" {
	# shellcheck disable=SC2016 # for leasefs to read
	for piece in '${' '${a' '$${' '%%{ ' '${ a ' '\n'; do
		{ printf 'task "t" { secret "s" { path = "p" change_script { command = "c" args = ["' &&
			repeat 3000000 "$piece" && echo '"] } } }'; } | config
		assert mentions "1 secret" check
	done
	{ echo 'a = <<-EOT' && repeat 3000000 $' EO\n'; } | config
	refused "closing marker"
	{ echo 'task "t" {' && repeat 300000 'template { destination = "d/%d" data = "" }' && echo '}'; } | config
	assert mentions "300000 templates" check
}

@test "nesting of 64 loads, and deeper is refused" {
	nested() { config <<<"task \"t\" { secret \"s\" { path = \"p\" params { a = $(repeat "$1" '[')$(repeat "$1" ']') } } }"; }
	nested 59
	assert mentions "1 secret" check
	nested 60
	refused "limit of 64"
	for opening in 'a {' 'a '; do
		repeat 1000000 "$opening" | config
		refused "limit of 64"
	done
}

@test "a small file cannot grow without bound through source" {
	head -c $((LIMIT / 2)) /dev/zero | tr '\0' x >big.tpl
	repeat 1000 'task "t%d" { template { destination = "a" source = "big.tpl" } }' | config
	refused "limit of 64 MiB"
}
