# For tests of the embedded store and the keyring: `load lib/store` after the harness.

# keys FILTER: a jq filter on `keyring ls --json`.
keys() {
	local all
	all=$(leasefs keyring ls --json) && jq -r "$1" <<<"$all"
}

# active_key [FIELD]: the active key's id, or another of its fields.
active_key() {
	keys ".[] | select(.state == \"active\") | .${1:-id}"
}

# state_digest: changes when any file of the state directory does.
state_digest() {
	find "$LEASEFS_STATE_DIR" -name control -prune -o -type f ! -name '*.log' -exec sha256sum {} + | sort
}

# mark_as_newer FILE: gives a sealed file the header of format 2.
mark_as_newer() {
	printf 'leasefs-sealed 2' | dd of="$1" conv=notrunc status=none
}

# small_disk DIR: mounts a megabyte there. fill_disk DIR takes the rest of it, as DIR/filler.
small_disk() {
	mkdir -p "$1" && mount -t tmpfs -o size=1m,mode=700 small "$1"
}

fill_disk() {
	refute dd if=/dev/zero of="$1/filler" bs=4k oflag=append conv=notrunc status=none 2>/dev/null
}
