# A terminal to type into. Load it after the harness.

# on_terminal COMMAND: runs it on a new terminal, whose screen is $T/terminal.log.
on_terminal() {
	mkfifo keys
	exec {KEYS}<>keys
	background terminal sh -c 'exec script -qefc "$0" /dev/null <keys' "$1"
}

press() {
	printf '%b' "$1" >&"$KEYS"
}

shows() {
	eventually grep -q -- "$1" terminal.log
}
