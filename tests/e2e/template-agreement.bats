# Real Vault Agent and leasefs render the same templates: the same bytes, or both fail.
# seconds: 70
load lib/harness

CASES=$REPO/tests/e2e/templates
export AGREED=yes AGREED_EMPTY='' TZ=UTC

setup_file() {
	vault_start
	kv_put_json kv/app "$(<"$CASES/app.json")"
	for name in red blue sub/x; do kv_put "kv/team/$name" t=1; done
	kv_put kv1/plain data=v1
	for address in 10.1.2.3/24 192.168.0.9/16 fd00::5/64 11.0.0.1/8 203.0.113.4/24; do
		ip address add "$address" dev lo || [[ $address == *:* ]]
	done
}

before_each() {
	mkdir in agent
}

# from_lines FILE: in/N.tpl from its Nth line.
from_lines() {
	# shellcheck disable=SC2016
	awk '!/^#/ {
		gsub(/¶/, "\n"); file = "in/" NR ".tpl"
		if (sub(/^\^/, "")) printf "%s", $0 >file
		else printf "{{ with secret \"kv/app\" }}{{ $d := .Data.data }}%s.{{ end }}", $0 >file
		close(file)
	}' "$1"
}

templates() {
	(cd in && printf '%s\n' *.tpl)
}

# The agent renders in order, so its last file, which needs the longest chain of secrets, ends it.
agent_renders() {
	echo "$VAULT_TOKEN" >token
	{
		echo 'auto_auth { method "token_file" { config = { token_file_path = "token" } } }'
		templates | sed 's|.*|template { source = "in/&", destination = "agent/&", error_fatal = false }|'
		echo 'template { source = "last.tpl", destination = "last" }'
	} >agent.hcl
	printf '{{ with secret "kv/%s" }}' app team/red team/blue team/sub/x >last.tpl
	echo '{{ end }}{{ end }}{{ end }}{{ end }}' >>last.tpl
	background agent env -u VAULT_TOKEN vault agent -config agent.hcl
	eventually -t 90 agent_done
	gone agent || stop agent KILL
}

agent_done() {
	gone agent || { test -e last && { [[ -z ${ALL_RENDER-} || $(ls agent) == "$(ls in)" ]]; }; }
}

# agent_refused STAGE: the templates that its log blames for a failure to "parse" or to "execute".
agent_refused() {
	sed -n "s|.*(runner) in/\([0-9]*\.tpl\): $1: .*|\1|p" agent.log | sort -u
}

# block ERROR_ON_MISSING_KEY: the sed command that turns a name into its template block.
block() {
	echo "s|.*|template { source = \"$T/in/&\", destination = \"&\", error_on_missing_key = $1 }|"
}

# task_of_all TASK ERROR_ON_MISSING_KEY: a task with every template.
task_of_all() {
	echo "task \"$1\" { env { AGREED = \"yes\", AGREED_EMPTY = \"\" }"
	templates | sed "$(block "$2")"
	echo '}'
}

# copy_task TASK: into the directory TASK, once each of its files has a value or has failed.
copy_task() {
	eventually -t 90 prints 0 status_of "$1" '[.files[] | select(.state == "pending")] | length'
	eventually prints "$(status_of "$1" '[.files[] | select(.state == "fresh")] | length')" \
		bash -c "ls '$MNT/$1' | wc -l"
	mkdir "$1"
	cp "$MNT/$1"/*.tpl "$1"
}

# Shows the first templates that differ.
same_files() {
	local name
	diff -rq "$@" >differences && return
	grep -oE '[0-9]+\.tpl' differences | uniq | head -n 5 | while read -r name; do
		tail -n +1 "in/$name" "$1/$name" "$2/$name" 2>&1 | cat -v
	done
	fail "$(wc -l <differences) templates differ"
}

# all_agree FILE
all_agree() {
	from_lines "$1"
	ALL_RENDER=1 agent_renders
	assert_eq "$(ls agent)" "$(ls in)"
	task_of_all lax false | config
	daemon_start
	copy_task lax
	same_files agent lax
}

@test "the project's own templates give Vault Agent's bytes" {
	local name
	all_agree "$CASES/agreed.txt"
	while read -r name; do
		assert grep -qw "$name" "$CASES/agreed.txt" "$CASES/grammar.tsv"
	done < <(grep -rhoP '^\t\{ "\Ksprig_\w+' "$REPO/fs/template/fn")
}

@test "Nomad Variables have upstream's shapes" {
	nomad_start --server-only
	nomad_var_put jobs/web user=mira "pw=a<b>\"é'" my-key=1
	nomad_var_put jobs/batch user=noor
	NOMAD_TOKEN=$(<"$NOMAD_DIR/root") all_agree "$CASES/nomad.txt"
}

@test "Nomad's services have upstream's shapes, order and choice" {
	nomad_start
	nomad_services blue 3 <<<$'name = "web"; tags = ["v1.2", "blue"]\nname = "admin"'
	nomad_services green 2 <<<'name = "web"; tags = ["green"]'
	NOMAD_TOKEN=$(<"$NOMAD_DIR/root") all_agree "$CASES/nomad-services.txt"
	nomad_purge
}

@test "Consul's keys and services have upstream's shapes and order" {
	local pair
	consul_start
	for pair in name=shop empty= db/= db/host=db.test db/port=5432 db/replica/host=copy.test pointer=port \
		a%20b%25%23%C3%A9=odd 'json={"list":[1,"a"]}' $'binary=\xff\x01'; do
		consul_put "app/${pair%%=*}" "${pair#*=}"
	done
	consul_put 'apple?flags=18446744073709551615' pie
	consul_register b z web 80 '.Service.Tags = ["green", "blue"] | .NodeMeta.rack = "r7" | .TaggedAddresses.wan = "192.0.2.9"'
	consul_register a y web 81 '.Service += { Tags: ["v1.2", "blue", "a=b:c"], Address: "web.test", Meta: { version: "2" },
		Weights: { Passing: 5, Warning: 1 }, TaggedAddresses: { wan: { Address: "192.0.2.7", Port: 8081 } } }'
	consul_register a X web 82 '.Checks = []'
	consul_register a warns web 83 '.Checks[0] += { Status: "warning", Output: "slow", Notes: "n" } | .Service.Tags = ["Blue"]'
	consul_register c fails web 84 '.Checks += [{ CheckID: "disk", Name: "disk", Status: "critical" }]'
	consul_register a rests web 85 '.Checks[0] += { CheckID: "_service_maintenance:rests", Status: "critical" }'
	consul_register a db db 5432
	CONSUL_HTTP_TOKEN=$(<"$CONSUL_DIR/root") all_agree "$CASES/consul.txt"
}

@test "seeded, generated templates give Vault Agent's bytes, or fail in both" {
	echo "seed ${SEED:=1}"
	template-gen "$CASES/grammar.tsv" "$SEED" 1500 in
	agent_renders
	assert at_least 1400 bash -c 'ls agent | wc -l'
	{ task_of_all lax false && task_of_all strict true; } | config
	daemon_start
	copy_task lax
	same_files agent lax

	# By default an absent field or a mistake in a format fails the template, and nothing else differs.
	copy_task strict
	assert prints "" status_of strict '.files[].error // empty | select(test("no field|is nil|in the format") | not) |
		select(test("division by zero|out of|no infinity") | not)'
	refute grep -rl 'no value' strict
	comm -23 <(ls agent) <(ls strict) | (cd agent && xargs -r rm)
	assert at_least 1000 bash -c 'ls agent | wc -l'
	same_files agent strict
}

@test "what Vault Agent refuses, leasefs refuses with a place" {
	local name
	from_lines "$CASES/refused.txt"
	# The agent does not outlive its syntax errors, so the others need a second run.
	agent_renders
	cp -r in all
	agent_refused parse | (cd in && xargs rm)
	rm -f last
	agent_renders
	assert_eq "$(agent_refused execute)" "$(templates | sort)"
	cp all/* in
	for name in $(templates); do
		{ echo 'task "one" {' && sed "$(block false)" <<<"$name" && echo '}'; } | config
		run leasefs render -c leasefs.hcl "$name"
		assert_match "$status $output" "^[12] .*in/$name:[0-9]+:[0-9]+: "
	done
}
