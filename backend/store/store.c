#include "backend/store/store.h"

#include "backend/base/log.h"
#include "backend/base/text.h"
#include "backend/store/lock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

static int check_path(const char *path, struct err *err)
{
	AUTO_FREE char *framed = xasprintf("/%s/", path);
	size_t len = strlen(path);

	if (strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../"))
		return err_code(err, EINVAL, "a path can't be empty or have a \"..\" in it");
	for (size_t at = 0, step; at < len; at += step)
		if (!(step = text_utf8_len(path + at, len - at)) ||
		    iscntrl((unsigned char)path[at]))
			return err_code(err, EINVAL,
					"a path must be UTF-8, without control characters");
	return 0;
}

/* One flat directory: a path can be both an entry and a prefix, and one watch sees every change. */
char *store_file_name(const char *path, struct err *err)
{
	AUTO_BUF struct buf name = { 0 };

	if (check_path(path, err) < 0)
		return NULL;
	for (const char *at = path; *at; at++) {
		if (*at == '+' || *at == '%' || (*at == '.' && at == path))
			buf_printf(&name, "%%%02X", (unsigned)*at);
		else
			buf_add(&name, *at == '/' ? "+" : at, 1);
	}
	if (name.len <= NAME_MAX)
		return buf_take(&name);
	err_code(err, EINVAL, "the path is longer than the limit of %d bytes", NAME_MAX);
	return NULL;
}

char *store_path_of(const char *file_name)
{
	AUTO_BUF struct buf path = { 0 };
	AUTO_FREE char *again = NULL;
	struct err err;

	for (const char *at = file_name; *at; at++) {
		if (at[0] == '%' && at[1] && at[2]) {
			buf_add_char(&path, (char)strtol((char[]){ at[1], at[2], 0 }, NULL, 16));
			at += 2;
		} else {
			buf_add(&path, *at == '+' ? "/" : at, 1);
		}
	}
	again = store_file_name(buf_str(&path), &err);
	return streq(again, file_name) ? buf_take(&path) : NULL;
}

char *store_sealed_name(const char *path)
{
	return disk_join(DISK_STORE, path);
}

/* Where one entry is, with the keyring locked. */
struct place {
	struct keyring *keyring;
	char *dir, *file_name, *sealed_name;
	int writers; /* the lock by which writers take turns, or -1 */
};

#define AUTO_PLACE CLEANUP(place_leave)

static void place_leave(struct place *place)
{
	lock_release(&place->writers);
	keyring_unlock(&place->keyring);
	free(place->dir);
	free(place->file_name);
	free(place->sealed_name);
}

static int place_enter(struct place *place, struct keyring *keyring, enum keyring_mode mode,
		       const char *path, struct err *err)
{
	place->dir = disk_join(keyring_state_dir(keyring), DISK_STORE);
	place->sealed_name = store_sealed_name(path);
	place->file_name = store_file_name(path, err);
	if (place->file_name)
		place->keyring = keyring_lock(keyring, mode, err);
	return place->keyring ? 0 : -1;
}

static int take_turn(struct place *place, struct err *err)
{
	place->writers = lock_take_dir(place->dir, err);
	return place->writers < 0 ? -1 : 0;
}

static int place_enter_to_write(struct place *place, struct keyring *keyring, const char *path,
				struct err *err)
{
	if (place_enter(place, keyring, KEYRING_WRITE, path, err) < 0 ||
	    disk_make_dir(place->dir, err) < 0)
		return -1;
	return take_turn(place, err);
}

static int write_entry(const struct place *place, const struct buf *plain, struct err *err)
{
	AUTO_BUF struct buf file = { 0 };

	sealed_make(&file, keyring_active(place->keyring), place->sealed_name, plain);
	return disk_put(place->dir, place->file_name, &file, err);
}

static int read_entry(const struct place *place, struct entry *entry, struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };

	if (disk_read(place->dir, place->file_name, &file, err) < 0 ||
	    keyring_unseal(place->keyring, &file, place->sealed_name, &plain, err) < 0)
		return -1;
	return entry_decode(&plain, entry, err);
}

/* Fails unless there is an entry that may now be replaced or removed. */
static int give_way(const struct place *place, struct entry *old, struct err *err)
{
	AUTO_FREE char *aside = NULL;
	struct err cause;

	if (read_entry(place, old, err) == 0)
		return 0;
	cause = *err;
	if (!sealed_is_unreadable(&cause) || keyring_check_owner(place->keyring, err) < 0)
		return -1;
	aside = disk_set_aside(keyring_state_dir(place->keyring), place->dir, place->file_name,
			       err);
	if (!aside)
		return -1;
	log_warn("%s: %s; it is set aside as %s", place->sealed_name, cause.text, aside);
	return 0;
}

static int explain_absence(const struct keyring *keyring, struct err *err)
{
	if (err->code == ENOENT)
		err_code(err, ENOENT, "no such secret in the embedded store (%s)",
			 keyring_state_dir(keyring));
	return -1;
}

int store_get(struct keyring *keyring, const char *path, struct entry *entry, struct err *err)
{
	AUTO_PLACE struct place place = { .writers = -1 };

	if (place_enter(&place, keyring, KEYRING_READ, path, err) < 0 ||
	    read_entry(&place, entry, err) < 0)
		return explain_absence(keyring, err);
	return 0;
}

int store_replace(struct keyring *keyring, const char *path, const struct entry *entry,
		  struct entry *old, struct err *err)
{
	AUTO_PLACE struct place place = { .writers = -1 };
	AUTO_BUF struct buf plain = { 0 };

	if (entry_encode(entry, &plain, err) < 0 ||
	    place_enter_to_write(&place, keyring, path, err) < 0 ||
	    (give_way(&place, old, err) < 0 && err->code != ENOENT))
		return -1;
	return write_entry(&place, &plain, err);
}

int store_update(struct keyring *keyring, const char *path, store_change_fn *change, void *context,
		 struct err *err)
{
	AUTO_PLACE struct place place = { .writers = -1 };
	AUTO_ENTRY struct entry entry = { 0 };
	AUTO_BUF struct buf plain = { 0 };

	if (place_enter_to_write(&place, keyring, path, err) < 0 ||
	    (read_entry(&place, &entry, err) < 0 && err->code != ENOENT))
		return -1;
	if (!entry.fields)
		entry.fields = json_object();
	if (change(context, &entry, err) < 0 || entry_encode(&entry, &plain, err) < 0)
		return -1;
	return write_entry(&place, &plain, err);
}

int store_remove(struct keyring *keyring, const char *path, struct err *err)
{
	AUTO_PLACE struct place place = { .writers = -1 };
	AUTO_ENTRY struct entry old = { 0 };

	/* It needs no key, so it must not fail for want of space for one. */
	if (place_enter(&place, keyring, KEYRING_READ, path, err) < 0 ||
	    take_turn(&place, err) < 0 || give_way(&place, &old, err) < 0)
		return explain_absence(keyring, err);
	return disk_put(place.dir, place.file_name, NULL, err);
}

int store_list(struct keyring *keyring, struct names *paths, struct err *err)
{
	AUTO_FREE char *dir = disk_join(keyring_state_dir(keyring), DISK_STORE);
	AUTO_UNLOCK struct keyring *locked = keyring_lock(keyring, KEYRING_READ, err);
	AUTO_NAMES struct names files = { 0 };

	if (!locked)
		return err->code == ENOENT ? 0 : -1;
	if (disk_list(dir, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		char *path = store_path_of(files.at[i]);

		if (path)
			*PUSH(paths->at, paths->count) = path;
	}
	names_sort(paths);
	return 0;
}
