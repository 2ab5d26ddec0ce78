# The processes that parse and render for sandboxes. A test file adds `load lib/renderer`.

render_server_pid() {
	pgrep -P "$(keeper_pid)" -x leasefs-render
}

# renderer_pids: fails if there is none.
renderer_pids() {
	local server
	server=$(render_server_pid) && pgrep -P "$server"
}

# renderers_peak_mib: the most memory that one has used, from the log of a daemon at level debug.
renderers_peak_mib() {
	awk '/a renderer used/ { seen = 1; if ($(NF - 1) > most) most = $(NF - 1) }
		END { print int(most / 1024); exit !seen }' "$T/daemon.log"
}

# renderer_is_at_length: a first try is cut short after half a second, and the next is given several.
# shellcheck disable=SC2034 # for the caller
renderer_is_at_length() {
	RENDERER=$(pgrep -P "$(render_server_pid)" --older 1)
}
