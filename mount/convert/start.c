/* The commands that start what was converted. */
#include "mount/convert/conversion.h"

#include "backend/base/text.h"

#include <ctype.h>
#include <string.h>

/* On one line, as a shell reads it back. */
static void add_word(struct buf *out, const char *word)
{
	bool is_bare = *word, is_printable = text_is_printable(word);

	for (const char *at = word; *at; at++)
		is_bare &= isalnum((unsigned char)*at) || strchr("_-+=.,/:@%", *at);
	buf_add_str(out, is_bare ? " " : is_printable ? " '" : " $'");
	for (const char *at = word; *at; at++) {
		if (!is_printable && (!isprint((unsigned char)*at) || strchr("'\\", *at)))
			buf_printf(out, "\\x%02x", (unsigned char)*at);
		else if (*at == '\'')
			buf_add_str(out, "'\\''");
		else
			buf_add_char(out, *at);
	}
	buf_add_str(out, is_bare ? "" : "'");
}

static void describe_run(const struct conversion *conversion, const char *file, struct hcl *out)
{
	AUTO_BUF struct buf line = { 0 };
	const json_t *word;
	size_t i;

	buf_printf(&line, "  leasefs run -c %s --%s", file,
		   conversion->exec.argv ? "" : " sleep infinity");
	json_array_foreach(conversion->exec.argv, i, word)
		add_word(&line, json_string_value(word));
	hcl_paragraph(out, "Start it as the same user and in the same directory as before. Without "
			   "FUSE, add --no-mount.");
	hcl_comment(out, "");
	hcl_comment(out, buf_str(&line));
}

static void describe_service(struct conversion *conversion, const char *task, const char *file)
{
	AUTO_FREE char *install = xasprintf("  install -m 600 %s /etc/leasefs/", file);
	AUTO_FREE char *enable = xasprintf("  systemctl enable --now leasefs-notify@%s", task);
	struct hcl *out = &conversion->out;

	hcl_comment(out, "");
	if (conversion->has_relative_path)
		hcl_comment(out, "For the daemon to serve it instead, make its paths absolute.");
	if (conversion->uses & USES_ENV)
		hcl_comment(out,
			    "Under the daemon, its templates would see only the task's env block.");
	if (conversion->has_relative_path || (conversion->uses & USES_ENV))
		return;
	hcl_paragraph(
		out,
		"Or have the daemon serve it, which keeps its leases across restarts. "
		"Commands then run as root, and a file is root's unless its block has a user.");
	hcl_comment(out, "");
	hcl_comment(out, install);
	hcl_comment(out, "  systemctl reload leasefs");
	hcl_comment(out, enable);
}

void start_describe(struct conversion *conversion, const char *task)
{
	const char *where = conversion->has_relative_path ? ", where its relative paths start" : "";
	AUTO_FREE char *file = xasprintf("%s.leasefs.hcl", task);
	AUTO_FREE char *origin = xasprintf("Converted from %s, with the comments that stood above "
					   "its templates and sinks. Save it as %s%s.",
					   conversion->document->name, file, where);

	hcl_paragraph(&conversion->out, origin);
	if (!conversion->result->moved)
		return;
	hcl_comment(&conversion->out, "");
	describe_run(conversion, file, &conversion->out);
	if (!conversion->exec.argv)
		describe_service(conversion, task, file);
}
