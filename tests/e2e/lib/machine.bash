# A machine to install on: this host's files under an overlay that ends with the test. It shares
# the file's network and /run/t, has none of the build on its PATH, and cannot see the checkout.

# machine_start [--systemd]: the process "machine". With the flag, its first process is a real
# systemd that knows only the units that the test installs.
machine_start() {
	export MACHINE_DIR=$T/machine
	mkdir -p "$MACHINE_DIR"
	background machine "$REPO/tests/e2e/lib/machine" "$MACHINE_DIR" "$@"
	eventually -t 60 machine_settled "$@" || return
	alive machine || cannot_run "no overlay or cgroup for a test machine: $(tail -n 1 "$T/machine.log")"
}

machine_settled() {
	gone machine || { [[ -e $MACHINE_DIR/ready ]] && { (($# == 0)) || on_machine systemctl show; }; }
}

# on_machine COMMAND...: runs it there, as root, in $T.
on_machine() {
	nsenter --target "$(<"$MACHINE_DIR/init")" --mount --pid --uts --cgroup \
		env -C "$T" -u LEASEFS_STATE_DIR -u VAULT_TOKEN -u VAULT_ADDR PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

# machine_write FILE: from standard input.
machine_write() {
	on_machine install -Dm 644 /dev/stdin "$1"
}
