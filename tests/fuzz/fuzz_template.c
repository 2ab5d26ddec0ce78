/* Any text as a template. No error may show the secret, and knowing less may not ask for more. */
#include "backend/base/limits.h"
#include "tests/unit/template_rig.c" /* NOLINT(bugprone-suspicious-include) */

#include <string.h>

/* No template can spell these, other than by holding them itself. */
#define MARK "Zq7Xv"
#define KNOWN                                                                                      \
	"'vault read a': {'kv2': true, 'data': {'data': {'s': '" MARK " #(', 'n': 1.50, 'p': 'b'," \
	"'l': [1, null, '" MARK "'], 'm': {'" MARK "': {}}}}}, 'vault read m': null,"              \
	"'vault list a': {'data': {'keys': ['a', 'b']}},"                                          \
	"'consul read a': {'data': {'value': '" MARK "'}}, 'consul read m': null,"                 \
	"'consul list a': {'data': {'keys': [{'Key': 'd/" MARK                                     \
	"', 'Value': 'YQ=='}, {'Key': 'd'}]}},"                                                    \
	"'consul discover a': {'data': {'keys': [{'Tags': ['t', '" MARK "'], 'Status': 'passing'," \
	"'ServiceMeta': {'" MARK "': 'v'}, 'Checks': [{}]}]}},"                                    \
	"'nomad discover 1|k|a': {'data': {'keys': [{'Tags': ['t'], 'Port': 1}]}},"                \
	"'nomad read a': {'data': {'k': '" MARK "'}, 'variable': {'Path': 'a'}}"
#define LATER "'vault read b': {'data': {'p': 'c', 'on': false, 'l': [1, 2]}}"

/* Whether each query in `some` is in `all`. */
static bool asked_within(const struct buf *some, const struct buf *all)
{
	AUTO_FREE char *queries = xstrdup(buf_str(some));

	for (char *rest = queries; rest;)
		if (!strstr(buf_str(all), strsep(&rest, ";")))
			return false;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Sandboxed, so that it reads none of the host's files. */
	AUTO_RIG struct rig early = { .secrets = "{" KNOWN "}",
				      .options = { .sandboxed = true, .env = size % 4 == 0 },
				      .lax = size % 3 == 0,
				      .time_limit_ms = 50 };
	AUTO_RIG struct rig late = early;

	rig_render_bytes(&early, (const char *)data, size);
	if (strstr(early.err.text, MARK) && !memmem(data, size, "Zq", 2))
		abort();
	if (early.output.text.len > LIMIT_FILE_BYTES ||
	    (early.result == TEMPLATE_FAILED && !str_after(early.err.text, "t:")))
		abort();
	late.secrets = "{" KNOWN "," LATER "}";
	if (early.result == TEMPLATE_INCOMPLETE &&
	    rig_render_bytes(&late, (const char *)data, size) != TEMPLATE_FAILED &&
	    !asked_within(&early.asked, &late.asked))
		abort();
	return 0;
}
