# seconds: 25
# KV secrets through the mount: exact bytes, changes, deletions, and a proxy's pages.
load lib/harness
load lib/provider

setup_file() {
	vault_start
}

# serve PATH [ATTRIBUTE...]: the daemon, with that secret at $MNT/web/s, read every second.
serve() {
	config <<-EOT
		task "web" {
		  refresh_interval = "1s"
		  ${2-}
		  secret "s" { path = "$1" }
		}
	EOT
	daemon_start && leasefs wait web --timeout 20s
}

state() {
	status_of web '.secrets[0].state'
}

@test "legal but awkward values give the right files" {
	kv_put_json kv1/awkward '{"big": 123456789012345678901234567890, "real": 1.10, "nul": "a\u0000b",
		"../x": "up", "a\u0000b": "key", "null": null, "yes": true, "empty": "",
		"object": {"b": [1, 18446744073709551615], "a": "é"}}'
	serve kv1/awkward
	cd "$MNT/web/s"
	assert prints 123456789012345678901234567890 cat big
	assert prints 1.10 cat real
	assert cmp nul <(printf 'a\0b')
	assert prints up cat ..%2Fx
	assert prints key cat a%00b
	assert prints true cat yes empty
	refute test -e null
	assert prints '{"a":"é","b":[1,18446744073709551615]}' cat object
	assert prints s ls "$MNT/web"
}

@test "KV version 2 is unwrapped, whatever the name, the version or the spelling" {
	kv_put kv/a%20b%3Fc%23d n=odd
	kv_put kv/dataface/x n=1
	kv_put kv/dataface/x n=2
	kv_put kv/dataface n=beside
	kv_put_json kv/nothing '{}'
	kv_put_json kv/huge '{"n": 18446744073709551615}'
	config <<-'EOT'
		task "web" {
		  secret "odd"     { path = "kv/a b?c#d" }
		  secret "short"   { path = "kv/dataface/x" }
		  secret "long"    { path = "/kv/data//dataface/x" }
		  secret "old"     { path = "kv/dataface/x?version=1" }
		  secret "huge"    { path = "kv/huge" }
		  secret "nothing" { path = "kv/nothing" }
		  template {
		    destination = "list"
		    data        = "{{ range secrets \"kv\" }}{{ if . | regexMatch \"face\" }}{{ . }} {{ end }}{{ end }}"
		  }
		}
	EOT
	daemon_start
	leasefs wait web --timeout 20s
	cd "$MNT/web"
	assert prints odd221 cat {odd,short,long,old}/n
	assert prints 18446744073709552000 cat huge/n
	assert prints '' ls nothing
	assert prints 'dataface dataface/ ' cat list
}

@test "a version 1 secret's change is seen within refresh_interval, not in 32 days" {
	kv_put kv1/app key=old
	serve kv1/app
	kv_put kv1/app key=new
	eventually prints new cat "$MNT/web/s/key"
}

@test "a secret due for deletion is served, and once deleted is stale with the same bytes" {
	vault_write kv/metadata/timed delete_version_after=1h
	kv_put kv/timed key=value
	serve kv/timed
	assert prints fresh state
	before=$(stat -c '%i %y' "$MNT/web/s/key")
	kv_delete kv/timed
	eventually prints stale state
	assert mentions deleted status_of web '.secrets[0].error'
	assert prints value cat "$MNT/web/s/key"
	kv_put kv/timed key=value
	eventually prints fresh state
	assert prints "$before" stat -c '%i %y' "$MNT/web/s/key"
}

@test "a mount that is upgraded to version 2 under a running task goes on working" {
	vault_write sys/mounts/upgraded type=kv
	vault_write upgraded/app key=old
	vault_policy upgraded <<<'path "upgraded/*" { capabilities = ["read"] }'
	VAULT_TOKEN=$(vault_token upgraded) serve upgraded/app
	vault_api POST sys/mounts/upgraded/tune '{"options":{"version":"2"}}'
	eventually kv_put upgraded/app key=new
	eventually prints new cat "$MNT/web/s/key"
	assert prints key ls "$MNT/web/s"
}

@test "a proxy's HTML 404 is an outage, and selects no default" {
	kv_put kv/proxied key=real
	proxy_start
	config <<-EOT
		vault { address = "$PROXY" }
		task "web" {
		  refresh_interval = "1s"
		  secret "s" { path = "kv/proxied", optional = true, default = { key = "default" } }
		}
	EOT
	proxy_answer 404 '<html>Not Found</html>'
	daemon_start
	eventually mentions "not Vault's" status_of web '.secrets[0].error'
	assert prints "pending false" status_of web '"\(.state) \(.ready)"'
	proxy_heal
	eventually prints real cat "$MNT/web/s/key"
	proxy_answer 404 '<html>Not Found</html>'
	eventually prints stale state
	consistently prints real cat "$MNT/web/s/key"
	proxy_heal
	eventually prints fresh state
}

@test "past max_stale a value is withheld and its task stopped, until Vault is back" {
	kv_put kv/bounded key=value
	serve kv/bounded 'max_stale = "3s"'
	notifier_start web sh -c 'touch started && exec sleep 600'
	eventually test -e started
	vault_seal
	eventually prints stale state
	assert prints value cat "$MNT/web/s/key"
	await_exit web
	assert_eq "$status" 125
	assert prints withheld status_of web .state
	run cat "$MNT/web/s/key"
	assert_contains "$output" "Key has expired"
	vault_unseal
	eventually prints value cat "$MNT/web/s/key"
}

@test "%20 stands for a space, unless a secret has that very name" {
	kv_put kv/two%20words n=decoded
	serve kv/two%20words
	assert prints decoded cat "$MNT/web/s/n"
	kv_put kv/two%2520words n=literal
	eventually prints literal cat "$MNT/web/s/n"
}
