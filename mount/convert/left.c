/* What cannot move, and why. It is told by its name and place, never by its value. */
#include "mount/convert/conversion.h"

#include "backend/base/text.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NO_PROXY "leasefs serves no API; keep Vault Proxy for programs that call one"
#define NEVER_ENDS "leasefs retries until it succeeds"
#define OWN_CONNECTIONS "leasefs manages its connections itself"
#define TO_STDERR "leasefs logs to standard error, which systemd puts in the journal"
#define NO_SECRET "a credential does not belong in the configuration; "

static const struct reason {
	const char *pattern, *text;
	const char *harmless; /* the value with which it asks for what leasefs does anyway */
} reasons[] = {
	{ "listener", .text = NO_PROXY },
	{ "api_proxy", .text = NO_PROXY },
	{ "cache",
	  .text = "leasefs has no cache for other programs; its daemon resumes its own leases" },
	{ "exit_after_auth",
	  "leasefs stays, to renew the leases; `leasefs wait TASK --applied` returns once the "
	  "files are there",
	  "false" },
	{ "pid_file", .text = "leasefs writes none; use `leasefs status` and `leasefs reload`",
	  "" },
	{ "telemetry", .text = "set metrics_address for Prometheus" },
	{ "log_file", .text = TO_STDERR },
	{ "log_rotate_*", .text = TO_STDERR },
	{ "syslog", .text = TO_STDERR },
	{ "disable_mlock", .text = "leasefs locks its memory where it may", "false" },
	{ "disable_idle_connections", .text = OWN_CONNECTIONS },
	{ "disable_keep_alives", .text = OWN_CONNECTIONS },
	{ "block_query_wait", .text = OWN_CONNECTIONS },
	{ "*.transport", .text = OWN_CONNECTIONS },
	{ "*.max_connections_per_host", .text = OWN_CONNECTIONS },
	{ "reload_signal", .text = "SIGHUP reloads the daemon", "SIGHUP" },
	{ "kill_signal", .text = "SIGTERM stops leasefs", "SIGTERM" },
	{ "max_stale", .text = "leasefs's setting of that name means something else" },
	{ "deduplicate", .text = "each host renders its own files" },
	{ "*.retry.num_retries", .text = NEVER_ENDS },
	{ "*.retry.attempts", .text = NEVER_ENDS, "0" },
	{ "*.retry.enabled", .text = NEVER_ENDS, "true" },
	{ "*.exit_on_retry_failure", .text = NEVER_ENDS ", and a start fails after startup_timeout",
	  "false" },
	{ METHOD "exit_on_err", .text = NEVER_ENDS, "false" },
	{ "*error_fatal", .text = "a template that fails keeps its last file, and stops nothing",
	  "false" },
	{ "*.lease_renewal_threshold", .text = "leasefs picks its own time to replace a lease" },
	{ "vault.token", .text = NO_SECRET "set VAULT_TOKEN, or add an auth block", "" },
	{ "*.token", .text = NO_SECRET "put it in a file, and set token_file", "" },
	{ "vault.k8s_service_account_token", .text = NO_SECRET "put it in a file", "" },
	{ METHOD_CONFIG "access_key", .text = NO_SECRET "use AWS's variables" },
	{ METHOD_CONFIG "secret_key", .text = NO_SECRET "use AWS's variables" },
	{ METHOD_CONFIG "session_token", .text = NO_SECRET "use AWS's variables" },
	{ "vault.renew_token", .text = "leasefs renews a token whenever it can", "true" },
	{ METHOD_CONFIG "remove_*",
	  .text = "leasefs leaves the file in place, and reads it for each login", "false" },
	{ METHOD_CONFIG "credential_poll_interval", .text = "leasefs asks afresh for each login" },
	{ METHOD_CONFIG "jwt_read_period", .text = "leasefs reads the file for each login" },
	{ "exec.child_process_*", .text = "redirect the output of `leasefs run`" },
	{ "exec.env", .text = "a command gets the variables of whoever starts it; use env(1)" },
	{ "command", .text = "exec overrides it" },
	{ "command_timeout", .text = "exec overrides it" },
	{ "backup", .text = "leasefs keeps no .bak file", "false" },
	{ "create_dest_dirs", .text = "leasefs always makes missing directories", "true" },
};

static const struct reason *find_reason(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
		if (fnmatch(reasons[i].pattern, path, 0) == 0)
			return &reasons[i];
	return NULL;
}

bool left_has_reason(const char *path)
{
	return find_reason(path);
}

void left_note(struct conversion *conversion, const struct item *item, const char *format, ...)
{
	struct buf *report = &conversion->result->report;
	char text[sizeof(conversion->err->text)];
	AUTO_FREE char *comment = NULL;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	comment = xasprintf("Line %u: %s", item->name_place.line, text);
	hcl_paragraph(&conversion->out, comment);
	buf_printf(report, "%s:%u:%u: ", conversion->document->name, item->name_place.line,
		   item->name_place.column);
	text_add_printable(report, text);
	buf_add_char(report, '\0');
}

/* NULL if nothing is lost. */
static const char *explain(const struct key *key)
{
	const struct reason *reason = find_reason(key->path);

	if (key->state == KEY_OVERRIDDEN)
		return "another setting overrides it";
	if (key->state == KEY_PLACEHOLDER)
		return "its value is a placeholder, for another tool to fill in";
	if (!reason)
		return "leasefs knows no such setting here";
	return key->item->kind < ITEM_LIST && streq(key->item->text, reason->harmless)
		       ? NULL
		       : reason->text;
}

void left_note_rest(struct conversion *conversion, struct keys *keys, const char *prefix)
{
	for (size_t i = 0; i < keys->count; i++) {
		struct key *key = &keys->at[i];
		const char *why;

		if (key->state == KEY_TAKEN || !str_after(key->path, prefix))
			continue;
		why = explain(key);
		if (why)
			left_note(conversion, key->item, "%s cannot move: %s", key->path, why);
		key->state = KEY_TAKEN;
	}
}

void left_settle(struct conversion *conversion, const struct item *block, size_t start,
		 const char *problem)
{
	if (!problem) {
		conversion->result->moved++;
		return;
	}
	conversion->result->left++;
	hcl_comment_out(&conversion->out, start);
	left_note(conversion, block, "this block cannot move: %s", problem);
}
