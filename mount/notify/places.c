#include "mount/notify/places.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"
#include "backend/base/procfs.h"
#include "mount/ipc/placeholder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct update {
	struct places *places;
	const char *name; /* of the block in hand */
	json_t *mounts;   /* procfs_mount_points(), once they are needed */
	json_t *asked;    /* its keys are the paths that the daemon is to cover */
	struct err *err;
};

static int cover(struct update *update, int dir, const char *name, const char *path)
{
	struct places *places = update->places;
	int file;

	if (json_object_get(update->asked, path) || places->cover_count == PROTOCOL_LINKS)
		return 0;
	file = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0)
		return err_sys(update->err, "cannot open it");
	json_object_set_nocheck(update->asked, path, json_true());
	places->covers[places->cover_count].name = update->name;
	places->covers[places->cover_count++].file = file;
	return 0;
}

static int make_link(struct update *update, int dir, const char *name, const char *path)
{
	AUTO_FREE char *target = xasprintf("%s/%s", update->places->dir, update->name);
	struct stat info;

	if (path_links_to(dir, name, target))
		return 0;
	if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || S_ISLNK(info.st_mode))
		return path_replace_link(dir, name, target, update->err);
	if (update->places->can_cover && S_ISREG(info.st_mode))
		return cover(update, dir, name, path);
	return err_set(update->err, "it exists, and is not a link; move it away");
}

static bool is_like(int dir, const char *name, const struct stat *source)
{
	struct stat copy;

	return fstatat(dir, name, &copy, AT_SYMLINK_NOFOLLOW) == 0 &&
	       copy.st_mode == source->st_mode && copy.st_uid == source->st_uid &&
	       copy.st_gid == source->st_gid;
}

static int make_copy(struct update *update, int dir, const char *name, const char *path UNUSED)
{
	AUTO_CLOSE int fd = openat(update->places->generation, update->name, O_RDONLY | O_CLOEXEC);
	AUTO_BUF struct buf data = { 0 };
	struct stat info;

	/* A lazy block that nobody has read. */
	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd < 0 || fstat(fd, &info) < 0)
		return err_sys(update->err, "cannot read %s", update->name);
	if (file_read_fd(fd, update->name, LIMIT_FILE_BYTES, &data, update->err) < 0)
		return -1;
	if (is_like(dir, name, &info) && path_holds(dir, name, &data))
		return 0;
	return path_replace_file(dir, name, &data, &info, update->err);
}

static int make_each(struct update *update, const json_t *places, const char *attribute,
		     int (*make)(struct update *, int dir, const char *name, const char *path))
{
	const json_t *element;
	size_t i;

	json_array_foreach(json_object_get(places, attribute), i, element) {
		const char *path = json_is_string(element) ? json_string_value(element) : "", *name;
		AUTO_CLOSE int dir = path_open_parent(path, &name, update->err);

		if (dir < 0 || make(update, dir, name, path) < 0)
			return err_wrap(update->err, "%s: %s %s", update->name, attribute, path);
	}
	return 0;
}

/*
 * A block that has a placeholder is named by its path, of which any part may have been bound
 * anywhere. So beneath each mount, each tail of that path is tried; the content tells which it is.
 */
static int cover_placeholders(struct update *update)
{
	AUTO_FREE char *whole = xasprintf("/%s", update->name);
	AUTO_BUF struct buf placeholder = { 0 };
	const char *mount;
	json_t *unused;

	if (!update->mounts && !(update->mounts = procfs_mount_points(update->err)))
		return err_wrap(update->err, "cannot look for placeholders");
	buf_printf(&placeholder, PLACEHOLDER_FORMAT, update->name);
	json_object_foreach(update->mounts, mount, unused) {
		for (const char *tail = whole; tail;
		     tail = *tail ? strchrnul(tail + 1, '/') : NULL) {
			AUTO_FREE char *path =
				xasprintf("%s%s", streq(mount, "/") ? "" : mount, tail);

			if (path_holds(AT_FDCWD, path, &placeholder) &&
			    cover(update, AT_FDCWD, path, path) < 0)
				return err_wrap(update->err, "%s: its placeholder at %s",
						update->name, path);
		}
	}
	return 0;
}

static int update_block(struct update *update, const json_t *places, bool searching)
{
	if (make_each(update, places, "link", make_link) < 0 ||
	    make_each(update, places, "copy_to", make_copy) < 0)
		return -1;
	return searching && json_get_bool(places, "placeholder") ? cover_placeholders(update) : 0;
}

void places_update(struct job *job)
{
	struct places *places = container_of(job, struct places, job);
	struct update update = { .places = places, .asked = json_object(), .err = &places->err };
	json_t *block;

	json_object_foreach(json_object_get(places->manifest, "places"), update.name, block)
		if ((places->failed = update_block(&update, block, places->search) < 0))
			break;
	json_decref(update.mounts);
	json_decref(update.asked);
}
