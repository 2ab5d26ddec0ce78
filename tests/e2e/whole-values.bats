# seconds: 145
load lib/harness
load lib/load

export BATS_TEST_TIMEOUT=400

setup_file() {
	vault_start
	vault_pki web
}

@test "through 1,000 rotations no file is torn, empty or missing, and certificate and key match" {
	config <<-'EOT'
		task "web" {
		  secret "tls" {
		    path   = "pki/issue/web"
		    params = { common_name = "web.test" }
		  }
		}
	EOT
	daemon_start
	leasefs wait web
	background reader1 reader certificate "$MNT/web" "$T/stop"
	background reader2 nice reader certificate "$MNT/web" "$T/stop"
	for _ in $(seq 1000); do "$PLAIN_BIN/leasefs" rotate web; done
	touch "$T/stop"
	reader_passed reader1
	reader_passed reader2
	assert prints 1001 status_of web .generation
}
