/* HCL and JSON, as the host and as a sandbox load them. What loads must survive being stored. */
#include "backend/base/file.h"
#include "mount/config/config.h"
#include "tests/unit/config_rig.c" /* NOLINT(bugprone-suspicious-include) */

#include <string.h>
#include <sys/mman.h>

static char *const environment[] = { "HOME=/nonexistent", "RAW=\xff", "VAULT_TOKEN=t", NULL };

static void check_task(const json_t *task)
{
	struct err err;
	struct task_spec *spec = spec_round_trip(task, &err);

	if (!spec)
		abort();
	for (size_t i = 0; i < spec->block_count; i++) {
		AUTO_FREE char *framed = xasprintf("/%s/", spec->blocks[i].name);

		if (strstr(framed, "/../") || strstr(framed, "//") ||
		    str_after(framed, "/.leasefs/"))
			abort();
	}
	if (spec->sandboxed &&
	    (spec->has_user || json_object_get(spec->auth[PROVIDER_VAULT], "file") ||
	     json_object_get(spec->auth[PROVIDER_NOMAD], "file")))
		abort();
	task_spec_free(spec);
}

static bool supply(UNUSED void *context, const char *name, struct buf *out)
{
	buf_add_str(out, name);
	return *name != 'x';
}

static void load_in_sandbox(const char *text, size_t len)
{
	const struct config_sandbox sandbox = { .name = "spec",
						.text = text,
						.len = len,
						.environment = environment,
						.uid_map = "0 100000 1000\n",
						.read = supply };
	struct err err;
	AUTO_JSON json_t *files = NULL, *task = config_load_sandboxed(&sandbox, &files, &err);

	if (task)
		check_task(task);
}

/* On the host an input could name any file, so those that might are left to the sandbox. */
static bool may_read_files(const char *text, size_t len)
{
	static const char *const marks[] = { "source", "(", "\\u", "\\U", "\xff\xfe", "\xfe\xff" };

	for (size_t i = 0; i < ARRAY_LEN(marks); i++)
		if (memmem(text, len, marks[i], strlen(marks[i])))
			return true;
	return false;
}

static void load_on_host(const char *text, size_t len)
{
	AUTO_CLOSE int fd = memfd_create("configuration", MFD_CLOEXEC);
	AUTO_FREE const char *path = xasprintf("/proc/self/fd/%d", fd);
	AUTO_JSON json_t *config = NULL;
	struct err err;
	json_t *task;
	size_t i;

	if (file_write_all(fd, text, len) < 0)
		abort();
	config = config_load(&path, 1, &(struct config_context){ environment, true }, &err);
	json_array_foreach(json_object_get(config, "tasks"), i, task)
		check_task(task);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	const char *text = len ? (const char *)data : "";

	load_in_sandbox(text, len);
	if (!may_read_files(text, len))
		load_on_host(text, len);
	return 0;
}
