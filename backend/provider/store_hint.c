#include "backend/provider/store_hint.h"

#include "backend/provider/provider.h"
#include "backend/store/store.h"

static struct names files;

void store_hint_load(const char *state_dir)
{
	AUTO_FREE char *dir = disk_join(state_dir, DISK_STORE);
	struct err ignored;

	names_free(&files);
	disk_list(dir, &files, &ignored);
}

const char *provider_store_hint(const struct query *query)
{
	struct err ignored;
	AUTO_FREE char *name = query->provider == PROVIDER_VAULT && query->kind == QUERY_READ
				       ? store_file_name(query->path, &ignored)
				       : NULL;

	for (size_t i = 0; name && i < files.count; i++)
		if (streq(files.at[i], name))
			return "; the embedded store has this path: for that one, set provider = "
			       "\"local\" (with --secret: --provider local)";
	return "";
}
