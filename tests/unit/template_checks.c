#include "tests/unit/template_checks.h"

void assert_renders(struct rig *rig, const char *template, const char *expected)
{
	const struct buf *text = &rig->output.text;

	if (rig_render(rig, template) != TEMPLATE_RENDERED)
		fail_msg("%.300s\ndid not render: %s", template, rig->err.text);
	if (text->len != strlen(expected) || !streq(buf_str(text), expected))
		fail_msg("%.300s\ngave     %.300s\nexpected %s", template, buf_str(text), expected);
}

void assert_fails(struct rig *rig, const char *template, const char *part)
{
	if (rig_render(rig, template) != TEMPLATE_FAILED || !strstr(rig->err.text, part))
		fail_msg("%.300s\ngave \"%.300s\" and the error \"%s\"\nexpected \"%s\"", template,
			 buf_str(&rig->output.text), rig->err.text, part);
	assert_int_equal(rig->output.text.len + rig->output.variables.len, 0);
}
