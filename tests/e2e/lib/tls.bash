# Certificates for tests of TLS, in $TLS. Load it after the harness.

# tls_ca NAME: $TLS/NAME.pem and NAME.key.
tls_ca() {
	export TLS=$FILE_DIR/tls
	mkdir -p "$TLS"
	tls_request "$1"
}

# tls_leaf NAME CA [SUBJECT ALTERNATIVE NAME]
tls_leaf() {
	tls_request "$1" -CA "$TLS/$2.pem" -CAkey "$TLS/$2.key" -addext basicConstraints=CA:FALSE \
		-addext "subjectAltName=${3:-DNS:$1}" -addext extendedKeyUsage=serverAuth,clientAuth
}

tls_request() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
		-keyout "$TLS/$1.key" -out "$TLS/$1.pem" "${@:2}" 2>/dev/null
}

# vault_start_tls: vault_start, with three more listeners whose certificates come from the CA "ca":
#   8443  for 127.0.0.1       8453  for vault.test alone       8463  as 8443, but demands a client's
# "client" is a client certificate from that CA, and "other" is another CA.
vault_start_tls() {
	tls_ca ca && tls_ca other && tls_leaf client ca &&
		tls_leaf by-ip ca IP:127.0.0.1 && tls_leaf vault.test ca || return
	{
		tls_listener 8443 by-ip
		tls_listener 8453 vault.test
		tls_listener 8463 by-ip "tls_require_and_verify_client_cert = true, tls_client_ca_file = \"$TLS/ca.pem\""
	} >"$TLS/listeners.hcl"
	vault_start -config "$TLS/listeners.hcl"
}

tls_listener() {
	cat <<-EOT
		listener "tcp" {
		  address       = "127.0.0.1:$1"
		  tls_cert_file = "$TLS/$2.pem"
		  tls_key_file  = "$TLS/$2.key"
		  ${3-}
		}
	EOT
}
