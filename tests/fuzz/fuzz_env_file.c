/* Any bytes as an env file, and as a secret in one: it arrives whole, or there is an error. */
#include "fs/template/str.h"
#include "tests/unit/template_rig.c" /* NOLINT(bugprone-suspicious-include) */

#include <string.h>

#define PW "(secret `f`).Data.pw"

static void require(bool holds)
{
	if (!holds)
		abort();
}

static bool arrives(struct rig *rig, const char *template, struct str expected)
{
	const struct buf *variables = &rig->output.variables;

	if (rig_render(rig, template) != TEMPLATE_RENDERED)
		return false;
	require(str_after(buf_str(variables), "A=") &&
		strlen(variables->data) + 1 == variables->len);
	require(str_compare(str_of(variables->data + 2), expected) == 0);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct str secret = { (const char *)data, size };
	AUTO_JSON json_t *field = json_stringn_nocheck(secret.data, size);
	AUTO_RIG struct rig rig = { .options.env = true, .field = field };

	if (json_digits(field))
		return 0;
	rig_render(&rig, "{{ " PW " }}");
	arrives(&rig, "A={{ " PW " }}", str_trim_space(secret));
	arrives(&rig, "A=\"{{ " PW " }}\"", secret);
	arrives(&rig, "A='{{ " PW " }}' # c", secret);
	if (str_valid_utf8(secret) && !memchr(data, '\0', size) && size < 65536)
		require(arrives(&rig, "A={{ " PW " | toJSON }}", secret));
	return 0;
}
