#include "mount/worker/settings.h"

#include "backend/base/arena.h"
#include "mount/report/audit.h"

#include <string.h>

/* A stored format, and a hint. */
static struct settings {
	int32_t log_level, log_format;
	char audit_log[]; /* empty for none */
} * kept;

static void apply(void)
{
	log_configure((enum log_level)kept->log_level, (enum log_format)kept->log_format);
	audit_configure(*kept->audit_log ? kept->audit_log : NULL);
}

void settings_take(const json_t *config, enum log_level default_level)
{
	const char *audit_log = json_get_str(config, "audit_log");
	size_t len = audit_log ? strlen(audit_log) : 0;

	arena_free(kept);
	kept = arena_alloc(ARENA_SETTINGS, sizeof(*kept) + len + 1);
	kept->log_level = (int32_t)json_get_int(config, "log_level", default_level);
	kept->log_format = (int32_t)json_get_int(config, "log_format", LOG_FORMAT_TEXT);
	if (audit_log)
		memcpy(kept->audit_log, audit_log, len);
	arena_commit_hint(kept);
	apply();
}

bool settings_restore(bool wanted)
{
	size_t count;
	AUTO_FREE void **found = arena_survivors(ARENA_SETTINGS, &count);

	kept = count ? found[0] : NULL;
	if (kept && wanted)
		apply();
	return kept && wanted;
}
