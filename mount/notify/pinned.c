#include "mount/notify/pinned.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_FILE (64 * MIB)
#define LONGEST_NAME 256

static LIST_HEAD(, pinned) all;

static void pinned_free(struct pinned *pinned)
{
	LIST_REMOVE(pinned, link);
	fd_close(&pinned->fd);
	json_decref(pinned->manifest);
	buf_free(&pinned->variables);
	free(pinned->name);
	free(pinned);
}

void pinned_set(struct pinned **holder, struct pinned *pinned)
{
	if (pinned)
		pinned->references++;
	if (*holder && --(*holder)->references == 0)
		pinned_free(*holder);
	*holder = pinned;
}

static int read_generation(struct pinned *pinned, int control, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };
	struct stat info;
	int64_t format;

	pinned->fd = openat(control, pinned->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (pinned->fd < 0 || fstat(pinned->fd, &info) < 0)
		return err_sys(err, "current");
	pinned->inode = info.st_ino;
	if (file_read_at(pinned->fd, ".manifest.json", LONGEST_FILE, &text, err) < 0)
		return -1;
	pinned->manifest = json_parse(buf_str(&text), text.len, err);
	if (!pinned->manifest)
		return err_wrap(err, ".manifest.json");
	format = json_get_int(pinned->manifest, "format", 0);
	if (format > MANIFEST_FORMAT)
		return err_code(err, EPROTONOSUPPORT,
				".manifest.json has format %" PRId64
				", and this notifier knows only "
				"%d; use the leasefs-notify that came with the daemon",
				format, MANIFEST_FORMAT);
	if (format < 1 || !json_is_array(json_object_get(pinned->manifest, "files")))
		return err_set(err, ".manifest.json is not a manifest");
	pinned->generation = json_get_int(pinned->manifest, "generation", 0);
	return file_read_at(pinned->fd, ".environ", LONGEST_FILE, &pinned->variables, err);
}

static struct pinned *open_named(int control, const char *name, struct err *err)
{
	struct pinned *pinned = NEW(struct pinned);

	pinned->name = xstrdup(name);
	pinned->ends = pinned->environment_ends = NEVER;
	pinned->references = 1;
	LIST_INSERT_HEAD(&all, pinned, link);
	if (read_generation(pinned, control, err) == 0)
		return pinned;
	pinned_free(pinned);
	return NULL;
}

struct pinned *pinned_open_current(int control, struct err *err)
{
	char name[LONGEST_NAME] = "";
	struct pinned *known;
	struct stat info;

	if (readlinkat(control, "current", name, sizeof(name) - 1) < 0 ||
	    fstatat(control, name, &info, 0) < 0) {
		err_sys(err, "current");
		return NULL;
	}
	LIST_FOREACH(known, &all, link) {
		if (known->fd >= 0 && known->inode == info.st_ino) {
			known->references++;
			return known;
		}
	}
	return open_named(control, name, err);
}

static msec_t local_time(const json_t *entry, const char *key)
{
	msec_t at = json_get_int(entry, key, NEVER);

	return at >= NEVER ? NEVER : msec_max(at, 0) + clock_namespace_offset();
}

void pinned_update_all(const json_t *status)
{
	struct pinned *pinned;
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(status, "generations"), index, entry) {
		LIST_FOREACH(pinned, &all, link) {
			/* Another mount may have given the number to another generation. */
			if (pinned->fd < 0 ||
			    pinned->generation != json_get_int(entry, "generation", -1))
				continue;
			pinned->ends = local_time(entry, "ends_boot_ms");
			pinned->environment_ends = local_time(entry, "environment_ends_boot_ms");
		}
	}
}

void pinned_release_all(void)
{
	struct pinned *pinned;

	LIST_FOREACH(pinned, &all, link)
		fd_close(&pinned->fd);
}

void pinned_recover_all(int control)
{
	struct pinned *lost, *found;
	struct err err;

	LIST_FOREACH(lost, &all, link) {
		if (lost->fd >= 0 || !(found = open_named(control, lost->name, &err)))
			continue;
		if (json_equal(found->manifest, lost->manifest) &&
		    buf_equal(&found->variables, &lost->variables)) {
			lost->fd = fd_take(&found->fd);
			lost->inode = found->inode;
		}
		pinned_free(found);
	}
}
