#!/usr/bin/env bats
# seconds: 20
load lib/harness

URL=http://127.0.0.1:9463

setup_file() {
	need promtool
	vault_start
	kv_put kv/app key=one
}

after_each() {
	vault_unseal
}

start() {
	leasefs store generate session key --ttl 4s --max-ttl 1h
	config <<-'EOT'
		metrics_address = "127.0.0.1:9463"
		task "web" {
		  refresh_interval = "1s"
		  secret "app" { path = "kv/app" }
		  secret "session" {
		    provider = "local"
		    path     = "session"
		  }
		}
		task "broken" {
		  secret "absent" { path = "kv/odd\"\\name" }
		}
	EOT
	daemon_start && leasefs wait web
}

scrape() {
	curl -fsS -m 10 "$URL/metrics"
}

# metric SERIES: the value of leasefs_SERIES, which may be cut short, as a whole number.
metric() {
	scrape | grep -F "leasefs_$1" | awk '!/^#/ { n++; value = $NF } END { print int(value); exit n != 1 }'
}

@test "the metrics pass promtool, and follow tasks, leases and the worker" {
	start
	eventually prints 1 metric 'task_state{task="broken",state="missing"}'
	assert prints 1 metric 'tasks{state="fresh"}'
	assert prints 0 metric 'task_ready{task="broken"}'
	assert at_most 4 metric 'secret_expiry_seconds{task="web",provider="local",path="session"}'
	assert at_least 1 metric 'errors_total{provider="vault"}'
	assert at_least 2 metric 'request_duration_seconds_count{provider="vault",operation="fetch"}'
	eventually at_least 1 metric 'renewals_total{provider="local"}'
	leasefs rotate web
	eventually prints 1 metric 'rotations_total{provider="local"}'
	scrape >page
	promtool check metrics <page
	signal KILL "$(worker_pid)"
	eventually prints 1 metric worker_restarts_total
}

@test "an outage shows, and so does its end" {
	start
	assert prints 1 metric 'server_up{provider="vault"'
	vault_seal
	eventually prints 0 metric 'server_up{provider="vault"'
	eventually prints 1 metric 'secret_state{task="web",provider="vault",path="kv/app",state="stale"}'
	vault_unseal
	eventually prints 1 metric 'server_up{provider="vault"'
}

@test "silent and rude clients delay nobody" {
	start
	for _ in $(seq 40); do
		exec {client}<>/dev/tcp/127.0.0.1/9463
		printf 'GET /metr' >&"$client"
	done
	assert prints 1 metric 'task_ready{task="web"}'
	assert prints one cat "$MNT/web/app/key"
	code() { curl -so /dev/null -w '%{http_code}' "$@" || true; }
	assert prints 404 code "$URL/metricsx"
	assert prints 405 code -X DELETE "$URL/metrics"
	assert prints 200 code -I "$URL/metrics?x=1"
	assert prints_other_than 200 code -H "X: $(printf %9000s x | tr ' ' x)" "$URL/metrics"
	assert prints 0 metric worker_restarts_total
}

@test "a reload moves or closes the listener, and an upgrade keeps it" {
	start
	leasefs upgrade
	eventually scrape
	sed -i s/9463/9464/ leasefs.hcl
	leasefs reload
	URL=http://127.0.0.1:9464 scrape
	refute listening 9463
	sed -i /metrics_address/d leasefs.hcl
	leasefs reload
	refute listening 9464
}

@test "an address that is taken fails the mount, naming it" {
	config <<<'metrics_address = "127.0.0.1:8200"'
	run -1 leasefs mount -c leasefs.hcl "$MNT"
	assert_contains "$output" "cannot listen on 127.0.0.1:8200"
	refute mounted
}

@test "the alert rules use metrics that exist, and fire when they should" {
	start
	scrape >page
	for name in $(grep -o 'leasefs_[a-z_]*' "$REPO/packaging/alerts.yml" | xargs); do
		assert grep -q "^${name}[{ ]" page
	done
	promtool check rules "$REPO/packaging/alerts.yml"
	promtool test rules "$REPO/tests/e2e/data/alerts-test.yml"
}
