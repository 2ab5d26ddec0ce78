# seconds: 20
# Vault over TLS: whom leasefs trusts, and what it shows of itself.
load lib/harness
load lib/provider
load lib/tls

setup_file() {
	vault_start_tls
	kv_put kv/app key=value
	vault_auth cert
	vault_write auth/cert/certs/web "certificate=$(<"$TLS/ca.pem")" token_policies=app token_ttl=1h
}

# over PORT [KEY=VALUE...]: $SERVER is that listener, with those settings.
over() {
	server vault "https://127.0.0.1:$1" "$(json_object "${@:2}")"
}

@test "a server is trusted only on the word of the CA that was named" {
	mkdir cas && cp "$TLS"/{other,ca}.pem cas
	for setting in "ca_cert=$TLS/ca.pem" "ca_cert_bytes=$(<"$TLS/ca.pem")" "ca_path=$T/cas"; do
		over 8443 "$setting"
		ask fetch path=kv/app
		answered ok
	done
	for setting in region=none "ca_cert=$TLS/other.pem" "ca_cert_bytes=$(<"$TLS/other.pem")"; do
		over 8443 "$setting"
		ask fetch path=kv/app
		answered outage "not trusted"
	done
	server vault https://127.0.0.1:8443 '{"tls_skip_verify":true}'
	ask fetch path=kv/app
	answered ok
}

@test "without a setting, the system's bundle counts, and SSL_CERT_FILE and SSL_CERT_DIR" {
	mkdir empty cas system && cp "$TLS/ca.pem" cas/any-name
	over 8443
	for variable in "SSL_CERT_FILE=$TLS/ca.pem" "SSL_CERT_DIR=$T/empty:$T/cas"; do
		(export "${variable?}" && asking ok fetch path=kv/app)
	done
	SSL_CERT_FILE=$TLS/other.pem asking outage fetch path=kv/app
	mount --bind system /etc/ssl/certs
	cat "$TLS"/{other,ca}.pem >system/ca-certificates.crt
	asking ok fetch path=kv/app
	mv system/{ca-certificates.crt,"$(openssl x509 -noout -hash -in "$TLS/ca.pem")".0}
	asking ok fetch path=kv/app
	over 8443 "ca_cert=$TLS/other.pem"
	asking outage fetch path=kv/app
	umount /etc/ssl/certs
}

@test "no_proxy is about the address, also with tls_server_name" {
	need socat
	ip address add 192.0.2.7/32 dev lo
	background far socat TCP-LISTEN:8453,bind=192.0.2.7,fork,reuseaddr TCP:127.0.0.1:8453
	eventually mentions 192.0.2.7:8453 ss -Hltn
	server vault https://192.0.2.7:8453 "$(json_object "ca_cert=$TLS/ca.pem" tls_server_name=vault.test)"
	https_proxy=http://127.0.0.1:8399 asking outage probe
	https_proxy=http://127.0.0.1:8399 no_proxy=192.0.2.7 asking ok probe
	HTTPS_PROXY=http://127.0.0.1:8399 NO_PROXY='a.test, 192.0.2.0/24' asking ok probe
}

@test "a CA file that is absent or cut short is named, and nothing else is trusted instead" {
	head -c 200 "$TLS/ca.pem" >cut.pem
	for file in "$T/cut.pem" "$T/absent.pem"; do
		over 8443 "ca_cert=$file"
		ask fetch path=kv/app
		answered outage "ca_cert: $file"
	done
}

@test "tls_server_name is the name that is verified" {
	over 8453 "ca_cert=$TLS/ca.pem"
	ask probe
	answered outage "not trusted"
	over 8453 "ca_cert=$TLS/ca.pem" tls_server_name=vault.test
	ask probe
	answered ok
	over 8443 "ca_cert=$TLS/ca.pem" tls_server_name=vault.test
	ask probe
	answered outage "not trusted"
}

@test "a client certificate opens a listener that demands one, logs in and renews" {
	over 8463 "ca_cert=$TLS/ca.pem"
	ask probe
	answered outage
	over 8463 "ca_cert=$TLS/ca.pem" "client_cert=$TLS/client.pem" "client_key=$TLS/client.key"
	ask login 'auth:={"method":"cert","name":"web"}'
	answered ok
	ask token-renew "token=$(reply .token)"
	answered ok
}

@test "a sandbox never shows the host's certificate" {
	over 8463 "ca_cert=$TLS/ca.pem" "client_cert=$TLS/client.pem" "client_key=$TLS/client.key"
	ask fetch path=kv/app
	answered ok
	SERVER=$(jq -c '.sandboxed = true' <<<"$SERVER")
	ask fetch path=kv/app
	answered outage
}

@test "plain HTTP to a TLS listener says so" {
	server vault http://127.0.0.1:8443
	ask fetch path=kv/app
	answered outage "expects https://"
}

@test "after task rm, an idle TLS connection holds nothing of the last reply" {
	use_plain_build
	random_word >marker
	kv_put kv/marked "key=$(<marker)"
	config <<<"vault { address = \"https://127.0.0.1:8443\", ca_cert = \"$TLS/ca.pem\" }"
	echo 'task "web" { secret "s" { path = "kv/marked" } }' >web.hcl
	daemon_start
	leasefs task add web.hcl
	leasefs wait web --timeout 20s
	worker=$(worker_pid)
	assert memory-scan marker "$worker" >/dev/null
	leasefs task rm web
	is_clean() {
		memory-scan marker "$worker"
		(($? == 1))
	}
	eventually -t 10 is_clean
	assert mentions 8443 ss -Htn state established
}

# daemon_reads SETTING...: a daemon with that vault block gets a secret.
daemon_reads() {
	config <<<"vault { $* }
		task \"web\" { secret \"s\" { path = \"kv/app\" } }"
	daemon_start
	eventually prints fresh status_of web '.secrets[0].state'
	daemon_stop
}

@test "the daemon uses a directory of CAs, and a socket, that only root can reach" {
	mkdir -m 700 private private/cas
	install -m 600 "$TLS/ca.pem" private/cas
	mkfifo private/cas/fifo
	daemon_reads "address = \"https://127.0.0.1:8443\" ca_path = \"$T/private/cas\""
	background socket fault-proxy "$T/private/sock" 8200 "$T/none"
	daemon_reads "address = \"unix://$T/private/sock\""
	assert at_least 1 count_lines "$T/socket.log" kv/data/app
}
