# Changes under injected replicas: one at a time, drained and restarted by Nomad, and taken back.
# The tests are one story.
# seconds: 150
load lib/harness
load lib/inject

export BATS_TEST_TIMEOUT=200

setup_file() {
	vault_start
	postgres_start
	db_role app 1h 2h
	kv_put kv/app password=good1
	sandbox_dir_mount
	docker_start
	nomad_start
	nomad_chroot_add http-service
	rootfs_make "$T/root"
	rootfs_add "$T/root" http-service
	image_make localhost/service:1 "$T/root"
	printf '%s\n' "sandbox_socket = \"$SANDBOX_DIR/sandbox.sock\"" "nomad { token_file = \"$T/token\" }" | config
	nomad_rights "$T/leasefs.hcl" >"$T/rights"
	nomad_token host <"$T/rights" >"$T/token"
	host_resume
}

after_each() {
	keep_job_logs
}

running() {
	nomad_read job/service/allocations "map(select(.ClientStatus == \"running\")) | $1"
}

# Of each replica, as "STATUS:PASSWORD". The ports are known even while it is not registered.
answers() {
	local port
	while read -r port; do
		{ curl -s -m 2 -w ' %{http_code}' "127.0.0.1:$port/" || true; } | xargs | awk '{ print $NF ":" $1 }'
	done <"$FILE_DIR/ports" | paste -sd' '
}

registered() {
	nomad_read service/web '[.[].Port] | join(" ")'
}

# Logs a line for each look: the answers, then "/" and the registered ports, then the answers again.
observe() {
	while :; do echo "$(answers) / $(registered) / $(answers)"; done
}

deploy() {
	run_injected "$JOBS/service.nomad.hcl" "$@"
	eventually -t 60 prints successful nomad_read job/service/deployment .Status
	registered | tr ' ' '\n' >"$FILE_DIR/ports"
}

# A new allocation, which has not yet asked for any restart.
deploy_alone() {
	job_remove service && deploy -var "driver=$1" -var count=1
}

change_to() {
	kv_put kv/app "password=$1" && on_host leasefs refresh service
}

restarts() {
	running 'map(.TaskStates.t.Restarts) | tostring'
}

# The most replicas that were out of service at one time, by their own logs. Nomad's copy of a
# container's output can be empty after a restart.
most_down() {
	awk '$1 == "stop" && up[FILENAME] { up[FILENAME] = 0; print $4, 1 }
		$1 == "serving" && $2 ~ /^good/ && !up[FILENAME]++ && started[FILENAME]++ { print $4, -1 }' \
		"$NOMAD_DIR"/data/alloc/*/alloc/service.log |
		sort -n | awk '{ down += $2; if (down > most) most = down } END { print most + 0 }'
}

fewest_serving() {
	awk -F' / ' '{ print gsub(/200:/, "", $1); print gsub(/200:/, "", $3) }' observer.log | sort -n | sed -n 1p
}

@test "a wrong password: two of three serve throughout, and all end on the old one" {
	deploy
	assert prints '200:good1 200:good1 200:good1' answers
	background observer observe
	change_to wrong
	eventually -t 150 prints '[1,1,1]' host_tasks 'map(.rejected | length)'
	eventually -t 30 prints '200:good1 200:good1 200:good1' answers
	eventually -t 30 prints '[null,null,null]' host_tasks 'map(.notifiers[0].turn)'
	stop observer
	assert grep -q 503:wrong observer.log
	assert prints 1 most_down
	assert prints 2 fewest_serving
	assert prints '[3,"running"]' nomad_read job/service/allocations '[length, (.[].ClientStatus)] | unique | tostring'
	run -1 on_host leasefs status --check
}

@test "a good one then rolls through one at a time, each drained, with a Nomad event and nothing minted" {
	before=$(restarts)
	background observer observe
	change_to good2
	eventually -t 90 prints '200:good2 200:good2 200:good2' answers
	eventually prints '[true,true,true]' host_tasks 'map(.applied)'
	stop observer
	assert prints 1 most_down
	assert prints 2 fewest_serving
	eventually prints "$(jq -c 'map(. + 1)' <<<"$before")" restarts
	assert prints true running 'map(.TaskStates.t.Events | any(.Type == "Restart Signaled")) | all'
	# Each was seen to serve the old password after it had left the registry.
	column=0
	while read -r port; do
		assert awk -F' / ' -v port="$port" -v column=$((++column)) \
			'split($3, after, " ") && after[column] == "200:good1" && !index($2, port) { seen = 1 } END { exit !seen }' \
			observer.log
	done <"$FILE_DIR/ports"
	assert prints 3 minted_users
	assert prints '[]' host_tasks 'map(.notes[])'
	eventually prints 0 nomad_read 'vars?prefix=leasefs' length
	on_host leasefs status --check
}

@test "a worker that is killed in mid-roll neither lets two go down nor mints" {
	before=$(restarts)
	change_to good9
	eventually prints 1 host_tasks 'map(select(.notifiers[0].restart == "asked")) | length'
	kill -9 "$(on_host worker_pid)"
	eventually -t 90 prints '200:good9 200:good9 200:good9' answers
	assert prints 1 most_down
	eventually prints "$(jq -c 'map(. + 1)' <<<"$before")" restarts
	assert prints 3 minted_users
}

@test "exec is restarted by Nomad too; without any one of the rights it is in place, and the status says so" {
	deploy_alone exec
	change_to good3
	eventually -t 30 prints 200:good3 answers
	eventually prints '[1]' restarts
	n=3
	for right in 'agent' 'read-job' 'alloc-lifecycle'; do
		sed "/^$right /d; s/\"$right\"/\"list-jobs\"/" "$FILE_DIR/rights" | nomad_token "no-$right" >"$FILE_DIR/token"
		change_to "good$((++n))"
		eventually -t 30 prints "200:good$n" answers
		assert_match "$(host_tasks '.[].notes[]' "$(nomad_alloc service)")" "in place, not by Nomad: .*lacks \"?$right"
	done
	assert prints '[1]' restarts
	nomad_token host <"$FILE_DIR/rights" >"$FILE_DIR/token"
}

# with_agent ADDRESS PASSWORD CAUSE
with_agent() {
	sed -i "s|^nomad {.*token_file|nomad { address = \"$1\", token_file|" "$FILE_DIR/leasefs.hcl"
	on_host leasefs reload
	change_to "$2"
	eventually -t 30 prints "200:$2" answers
	assert_contains "$(host_tasks '.[].notes[]' "$(nomad_alloc service)")" "$3"
}

@test "an agent on another host is not believed, and another node's allocation is not restarted" {
	deploy_alone docker
	mkdir -p www/v1/{agent,allocation}
	nomad_api GET agent/self >www/v1/agent/self
	nomad_read "allocation/$(nomad_alloc service)" '.NodeID = "other"' >"www/v1/allocation/$(nomad_alloc service)"
	background far unshare -n busybox httpd -f -p 4700 -h www
	background near busybox httpd -f -p 4700 -h www
	eventually listening 4700
	eventually prints busybox cat "/proc/$(pid_of far)/comm"
	ip link add near type veth peer name far netns "$(pid_of far)"
	ip address add 192.0.2.1/24 dev near
	ip link set near up
	nsenter -n -t "$(pid_of far)" sh -c 'ip address add 192.0.2.2/24 dev far && ip link set far up'

	with_agent http://192.0.2.2:4700 good7 'that agent is on another host'
	with_agent http://192.0.2.1:4700 good8 'its allocation is on another node'
	assert prints '[0]' restarts
	sed -i 's|address = [^,]*, ||' "$FILE_DIR/leasefs.hcl"
	on_host leasefs reload
}

# refuses NAME LOGIN CAUSE: a sandbox outside Nomad that asks for a restart gets it in place.
refuses() {
	kv_put kv/other word=one
	cat >"$1.hcl" <<-EOT
		task "$1" {
		  restart_by = "nomad"
		  vault { $2 }
		  secret "s" { path = "kv/other", splay = "0s" }
		}
	EOT
	mkdir "$1"
	background "$1" unshare -m leasefs-notify --socket "$SANDBOX_DIR/sandbox.sock" --spec "$T/$1.hcl" \
		--at "$T/$1" -- sh -c "echo >>$1.starts && exec sleep 600"
	eventually prints 1 count_lines "$1.starts"
	restarts_in_place "$1" "$3"
}

# restarts_in_place NAME CAUSE
restarts_in_place() {
	local starts
	starts=$(count_lines "$1.starts") && kv_put kv/other "word=$(random_word)" &&
		on_host leasefs refresh "$(host_tasks ".[].name | select(startswith(\"$1@\"))")" &&
		eventually prints $((starts + 1)) count_lines "$1.starts" &&
		mentions "$2" host_tasks ".[] | select(.name | startswith(\"$1@\")).notes[]"
}

@test "a caller that is not proven, or whose allocation has stopped, gets no restart by Nomad, and may not ask at will" {
	vault_token app >token
	refuses unproven 'auth "token" { file = "token" }' 'not proven to be a Nomad task'

	install -m 644 "$(nomad_alloc_dir service)/t/secrets/nomad_vault_default.jwt" jwt
	nomad_cli job stop -detach service
	eventually -t 60 prints complete nomad_alloc service .ClientStatus
	refuses stopped 'auth "jwt" { mount = "jwt-nomad", file = "jwt" }' 'its allocation is not running'
	eventually -t 60 restarts_in_place stopped 'it has asked too often'
	assert prints 0 nomad_alloc service .TaskStates.t.Restarts
}
