# From `docker start` or `podman start` until that has returned and the container's command has written.
# shellcheck source=/dev/null
source "$REPO/tests/e2e/lib/inject.bash"
sandbox_host_start docker podman
mkdir conf out
vault_token app >conf/token
cat >conf/web.hcl <<-EOT
	task "web" {
	  vault {
	    auth "token" { file = "token" }
	  }
	  secret "app" {
	    path = "kv/app"
	    env  = { WORD = "word" }
	  }
	}
EOT
printf '%s\n' "$T"/out/{word,returned} >files

# measure ENGINE WAY
measure() {
	local said runtime=leasefs variable=WORD=value
	[[ $2 != runc ]] || runtime=runc
	[[ $2 != spec ]] || variable=LEASEFS_SPEC=/conf/web.hcl
	"$1" create --name web --runtime "$runtime" -e "$variable" --network none \
		-v "$T/conf:/conf:ro" -v "$T/out:/out" "$BUSYBOX_IMAGE" \
		sh -c 'echo "$WORD" >/out/word; exec sleep 600' >/dev/null
	said=$(stopwatch files sh -c '"$0" start web && echo >out/returned && exec sleep 600' "$1" 2>>start.log)
	kill "${said#* }"
	assert prints value cat out/word
	sample "$1-$2" "${said% *}"
	"$1" kill web >/dev/null
	"$1" rm -f web >/dev/null
	rm out/*
}

# In no fixed order, since an engine is still clearing the last container away.
round() {
	local engine way
	for engine in docker podman; do
		for way in $(shuf -e runc plain spec); do measure "$engine" "$way"; done
	done
}

RUNS=$((4 * RUNS + 1)) repeat round
for engine in docker podman; do
	compare "${engine^}'s start of a container through \`leasefs-runtime\`, without a spec" ms "$engine-plain" runc "$engine-runc" 1.05×
	compare 'The same with a spec' ms "$engine-spec" runc "$engine-runc" 1.25×
done
leave_scope
