#include "mount/notify/pinned.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"
#include "backend/base/timer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_FILE (64 * MIB)

static LIST_HEAD(, pinned) all;

static void pinned_free(struct pinned *pinned)
{
	if (pinned->link.le_prev)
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
	pinned->owner = info.st_uid;
	pinned->group = info.st_gid;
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
	if (json_get_bool(pinned->manifest, "sandboxed") && path_is_stranger(pinned->owner))
		return err_code(err, EPERM, "it is the task of a sandbox of uid %u", pinned->owner);
	pinned->generation = json_get_int(pinned->manifest, "generation", 0);
	return file_read_at(pinned->fd, ".environ", LONGEST_FILE, &pinned->variables, err);
}

struct pinned *pinned_read(int control, const char *name, struct err *err)
{
	struct pinned *pinned = NEW(struct pinned);

	pinned->name = xstrdup(name);
	pinned->ends = pinned->environment_ends = NEVER;
	pinned->references = 1;
	if (read_generation(pinned, control, err) == 0)
		return pinned;
	pinned_free(pinned);
	return NULL;
}

struct pinned *pinned_adopt(struct pinned *pinned)
{
	struct pinned *known;

	LIST_FOREACH(known, &all, link)
		if (known->fd >= 0 && known->inode == pinned->inode)
			return known;
	LIST_INSERT_HEAD(&all, pinned, link);
	return pinned;
}

static msec_t local_time(const json_t *entry, const char *key)
{
	msec_t at = json_get_int(entry, key, NEVER);

	return at >= NEVER ? NEVER : msec_max(at, 0) + clock_namespace_offset();
}

static const json_t *entry_of(const struct pinned *pinned, const json_t *status)
{
	json_t *entry;
	size_t index;

	/* Another mount may have given the number to another generation. */
	json_array_foreach(json_object_get(status, "generations"), index, entry)
		if (pinned->fd >= 0 && pinned->generation == json_get_int(entry, "generation", -1))
			return entry;
	return NULL;
}

static msec_t ended(msec_t end)
{
	return end < NEVER ? msec_min(end, timer_now()) : NEVER;
}

void pinned_update_all(const json_t *status, bool complete)
{
	struct pinned *pinned;

	LIST_FOREACH(pinned, &all, link) {
		const json_t *entry = entry_of(pinned, status);

		if (entry) {
			pinned->ends = local_time(entry, "ends_boot_ms");
			pinned->environment_ends = local_time(entry, "environment_ends_boot_ms");
		} else if (complete) {
			pinned->ends = ended(pinned->ends);
			pinned->environment_ends = ended(pinned->environment_ends);
		}
	}
}

void pinned_release_all(void)
{
	struct pinned *pinned;

	LIST_FOREACH(pinned, &all, link)
		fd_close(&pinned->fd);
}

json_t *pinned_names(void)
{
	json_t *names = json_array();
	const struct pinned *pinned;

	LIST_FOREACH(pinned, &all, link)
		json_array_append_new(names, json_text(pinned->name));
	return names;
}

void pinned_numbers(uint64_t numbers[LIMIT_PINNED_GENERATIONS])
{
	const struct pinned *pinned;
	size_t count = 0;

	memset(numbers, 0, LIMIT_PINNED_GENERATIONS * sizeof(*numbers));
	LIST_FOREACH(pinned, &all, link)
		if (count < LIMIT_PINNED_GENERATIONS - 1)
			numbers[count++] = (uint64_t)pinned->generation;
}

void pinned_recover(struct pinned *found)
{
	struct pinned *lost;

	LIST_FOREACH(lost, &all, link) {
		if (lost->fd < 0 && json_equal(found->manifest, lost->manifest) &&
		    buf_equal(&found->variables, &lost->variables)) {
			lost->fd = fd_take(&found->fd);
			lost->inode = found->inode;
		}
	}
}
