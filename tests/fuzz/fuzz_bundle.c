/* An OCI bundle's config.json. Nothing in it chooses what of the host is mounted, or what is run.
 */
#include "mount/ipc/protocol.h"
#include "mount/runtime/bundle.h"

#define NOTIFIER "/host/leasefs-notify"

static void check_mounts(const json_t *config, size_t first)
{
	const json_t *mounts = json_object_get(config, "mounts");

	for (size_t i = first; i < json_array_size(mounts); i++) {
		const json_t *mount = json_array_get(mounts, i);
		const char *source = json_get_str(mount, "source");

		if (!str_after(json_get_str(mount, "destination"), BUNDLE_DIRECTORY) ||
		    !(streq(source, "tmpfs") || streq(source, NOTIFIER) ||
		      streq(source, SANDBOX_DIRECTORY)))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf variables = { 0 }, text = { 0 };
	struct err err;
	AUTO_JSON json_t *config = json_parse((const char *)data, size, &err), *again = NULL;
	AUTO_JSON json_t *process = json_deep_copy(json_object_get(config, "process"));
	size_t mounts = json_array_size(json_object_get(config, "mounts"));

	buf_add(&variables, "PATH=/x\0A=\xff\0=\0", 14);
	buf_add(&variables, data, size);
	bundle_add_variables(process, config, &variables);
	if (bundle_kind(config) == BUNDLE_OTHER || bundle_has_notifier(config) ||
	    bundle_add_notifier(config, NOTIFIER, &err) < 0)
		return 0;
	json_write(&text, config);
	again = json_parse(text.data, text.len, &err);
	if (!bundle_has_notifier(again))
		abort();
	check_mounts(again, mounts);
	return 0;
}
