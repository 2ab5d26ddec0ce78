#include "backend/store/maintenance.h"

#include "backend/base/limits.h"
#include "backend/store/state.h"
#include "backend/store/store.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* What rekey does in one hold of the lock, during which writers wait. */
#define STEP_FILES 64
#define STEP_BYTES (32 * MIB)

struct item {
	const char *dir;
	char *file_name, *sealed_name;
	char *label; /* for people */
	bool is_entry;
};

/* Every sealed file but the keyring's own. Those of one directory are adjacent. */
struct inventory {
	struct names dirs;
	struct item *items;
	size_t count;
};

#define AUTO_INVENTORY CLEANUP(inventory_free)

static void inventory_free(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->count; i++) {
		free(inventory->items[i].file_name);
		free(inventory->items[i].sealed_name);
		free(inventory->items[i].label);
	}
	free(inventory->items);
	names_free(&inventory->dirs);
}

/* Takes `dir`, which is the store's if `instance` is NULL. */
static int add_dir(struct inventory *inventory, char *dir, const char *instance, struct err *err)
{
	AUTO_NAMES struct names files = { 0 };

	*PUSH(inventory->dirs.at, inventory->dirs.count) = dir;
	if (disk_list(dir, &files, err) < 0)
		return err->code == ENOTDIR ? 0 : -1;
	for (size_t i = 0; i < files.count; i++) {
		const char *name = files.at[i];
		AUTO_FREE char *path = instance ? NULL : store_path_of(name);

		if (!instance && !path)
			continue;
		*PUSH(inventory->items, inventory->count) = (struct item){
			.dir = dir,
			.file_name = xstrdup(name),
			.sealed_name = path ? store_sealed_name(path) : state_sealed_name(name),
			.label = path ? xasprintf("entry %s", path)
				      : xasprintf("lease record %s/%s", instance, name),
			.is_entry = path != NULL,
		};
	}
	return 0;
}

static int take_inventory(const struct keyring *keyring, struct inventory *inventory,
			  struct err *err)
{
	const char *root = keyring_state_dir(keyring);
	AUTO_FREE char *state = disk_join(root, DISK_STATE);
	AUTO_NAMES struct names instances = { 0 };

	if (add_dir(inventory, disk_join(root, DISK_STORE), NULL, err) < 0 ||
	    disk_list(state, &instances, err) < 0)
		return -1;
	for (size_t i = 0; i < instances.count; i++)
		if (add_dir(inventory, disk_join(state, instances.at[i]), instances.at[i], err) < 0)
			return -1;
	return 0;
}

/* Leaves `*locked` NULL, and succeeds, if there is no state directory. */
static int begin(struct keyring *keyring, enum keyring_mode mode, struct keyring **locked,
		 struct inventory *inventory, struct err *err)
{
	*locked = keyring_lock(keyring, mode, err);
	if (!*locked)
		return err->code == ENOENT ? 0 : -1;
	return take_inventory(keyring, inventory, err);
}

static int read_item(const struct item *item, struct buf *file, char id[KEY_ID_LEN + 1],
		     struct err *err)
{
	return disk_read(item->dir, item->file_name, file, err) < 0 ? -1
								    : sealed_key_id(file, id, err);
}

/* Counts files by key id. Fails if some file might need any key, for all that can be told. */
static int count_uses(const struct inventory *inventory, json_t *uses, struct err *err)
{
	int result = 0;

	for (size_t i = 0; i < inventory->count; i++) {
		AUTO_BUF struct buf file = { 0 };
		char id[KEY_ID_LEN + 1];
		struct err cause;

		if (read_item(&inventory->items[i], &file, id, &cause) == 0)
			json_object_set_new(uses, id, json_integer(json_get_int(uses, id, 0) + 1));
		else if (cause.code != EBADMSG && cause.code != ENOENT)
			result = err_code(err, cause.code, "%s: %s", inventory->items[i].label,
					  cause.text);
	}
	return result;
}

/* `key` is NULL for a key that has no file. */
static json_t *describe(const struct keyring *keyring, const char *id,
			const struct keyring_key *key, json_t *uses)
{
	AUTO_FREE char *file = keyring_key_path(keyring, id);
	bool whole = key && !key->damaged;
	char created[CLOCK_TEXT_SIZE];
	const char *state = !key                                   ? "lost"
			    : key->damaged                         ? "damaged"
			    : &key->key == keyring_active(keyring) ? "active"
								   : "retired";

	return json_pack("{s:s, s:s, s:I, s:o, s:s?, s:b}", "id", id, "state", state, "entries",
			 (json_int_t)json_get_int(uses, id, 0), "file", json_text(file),
			 "created_at", whole ? clock_format_wall(key->created, created) : NULL,
			 "wrapped", whole && key->wrapped);
}

json_t *maintenance_list(struct keyring *keyring, struct err *err)
{
	AUTO_INVENTORY struct inventory inventory = { 0 };
	AUTO_JSON json_t *uses = json_object();
	AUTO_UNLOCK struct keyring *locked = NULL;
	const struct keyring_key *keys;
	json_t *list, *unused;
	const char *id;
	size_t count;

	if (begin(keyring, KEYRING_READ, &locked, &inventory, err) < 0)
		return NULL;
	count_uses(&inventory, uses, err);
	list = json_array();
	keys = keyring_keys(keyring, &count);
	for (size_t i = 0; i < count; i++) {
		json_array_append_new(list, describe(keyring, keys[i].key.id, &keys[i], uses));
		json_object_del(uses, keys[i].key.id);
	}
	json_object_foreach(uses, id, unused)
		json_array_append_new(list, describe(keyring, id, NULL, uses));
	return list;
}

int maintenance_rotate(struct keyring *keyring, char id[KEY_ID_LEN + 1], struct err *err)
{
	AUTO_UNLOCK struct keyring *locked = keyring_lock(keyring, KEYRING_EXCLUSIVE, err);

	if (!locked && err->code == ENOENT)
		locked = keyring_lock(keyring, KEYRING_WRITE, err);
	else if (locked && keyring_add(keyring, err) < 0)
		return -1;
	if (!locked)
		return -1;
	memcpy(id, keyring_active(keyring)->id, KEY_ID_LEN + 1);
	return 0;
}

/* A file that has gone since it was listed is no fault. */
static void add_fault(struct maintenance_report *report, const struct item *item,
		      const struct err *err)
{
	if (err->code != ENOENT)
		*PUSH(report->faults.at, report->faults.count) =
			xasprintf("%s: %s", item->label, err->text);
}

int maintenance_verify(struct keyring *keyring, struct maintenance_report *report, struct err *err)
{
	AUTO_INVENTORY struct inventory inventory = { 0 };
	AUTO_UNLOCK struct keyring *locked = NULL;

	if (begin(keyring, KEYRING_READ, &locked, &inventory, err) < 0)
		return -1;
	for (size_t i = 0; i < inventory.count; i++) {
		const struct item *item = &inventory.items[i];
		AUTO_BUF struct buf file = { 0 }, plain = { 0 };
		AUTO_ENTRY struct entry entry = { 0 };

		if (disk_read(item->dir, item->file_name, &file, err) < 0 ||
		    keyring_unseal(keyring, &file, item->sealed_name, &plain, err) < 0 ||
		    (item->is_entry && entry_decode(&plain, &entry, err) < 0))
			add_fault(report, item, err);
		else
			report->done++;
	}
	return 0;
}

/* Leaves `out` empty if the file has the active key already. */
static int reseal(const struct keyring *keyring, const struct item *item, struct buf *out,
		  struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };
	const struct key *active = keyring_active(keyring);
	char id[KEY_ID_LEN + 1];

	if (read_item(item, &file, id, err) < 0 ||
	    keyring_unseal(keyring, &file, item->sealed_name, &plain, err) < 0)
		return -1;
	if (!streq(id, active->id))
		sealed_make(out, active, item->sealed_name, &plain);
	return 0;
}

/* Reads and replaces within one hold of the lock, so it can't undo a newer write or a removal. */
static int rekey_step(struct keyring *keyring, const struct inventory *inventory, size_t *next,
		      struct maintenance_report *report, struct err *err)
{
	AUTO_UNLOCK struct keyring *locked = keyring_lock(keyring, KEYRING_EXCLUSIVE, err);
	const char *dir = inventory->items[*next].dir;
	struct disk_change changes[STEP_FILES];
	struct buf files[STEP_FILES] = { 0 };
	size_t count = 0, bytes = 0;
	int result;

	if (!locked || (!keyring_active(keyring) && keyring_add(keyring, err) < 0))
		return -1;
	while (*next < inventory->count && inventory->items[*next].dir == dir &&
	       count < STEP_FILES && bytes < STEP_BYTES) {
		const struct item *item = &inventory->items[(*next)++];

		if (reseal(keyring, item, &files[count], err) < 0)
			add_fault(report, item, err);
		if (!files[count].len)
			continue;
		bytes += files[count].len;
		changes[count] = (struct disk_change){ item->file_name, &files[count], false };
		count++;
	}
	result = count ? disk_apply(dir, changes, count, err) : 0;
	for (size_t i = 0; i < count; i++) {
		report->done += !changes[i].failed;
		buf_free(&files[i]);
	}
	return result;
}

static int rekey_pass(struct keyring *keyring, struct maintenance_report *report, struct err *err)
{
	AUTO_INVENTORY struct inventory inventory = { 0 };
	struct keyring *locked = NULL;
	int result = begin(keyring, KEYRING_EXCLUSIVE, &locked, &inventory, err);

	keyring_unlock(&locked);
	names_free(&report->faults);
	for (size_t next = 0; result == 0 && next < inventory.count;) {
		/* Those who wait for the lock poll it: give them a turn. */
		if (next)
			usleep(1000);
		result = rekey_step(keyring, &inventory, &next, report, err);
	}
	return result;
}

int maintenance_rekey(struct keyring *keyring, struct maintenance_report *report, struct err *err)
{
	/* A record that moved between instances meanwhile is caught by a second pass. */
	if (rekey_pass(keyring, report, err) < 0)
		return -1;
	return report->done ? rekey_pass(keyring, report, err) : 0;
}

/* A writer that was killed may have left a rename unsynced, with the old key's file behind it. */
static int make_durable(const struct inventory *inventory, struct err *err)
{
	for (size_t i = 0; i < inventory->dirs.count; i++) {
		disk_sweep(inventory->dirs.at[i]);
		if (disk_sync(inventory->dirs.at[i], err) < 0 && err->code != ENOENT)
			return -1;
	}
	return 0;
}

int maintenance_prune(struct keyring *keyring, struct names *pruned, struct err *err)
{
	AUTO_INVENTORY struct inventory inventory = { 0 };
	AUTO_JSON json_t *uses = json_object();
	AUTO_UNLOCK struct keyring *locked = NULL;
	const struct keyring_key *keys;
	size_t count;

	if (begin(keyring, KEYRING_EXCLUSIVE, &locked, &inventory, err) < 0)
		return -1;
	*PUSH(inventory.dirs.at, inventory.dirs.count) =
		disk_join(keyring_state_dir(keyring), DISK_KEYRING);
	if (count_uses(&inventory, uses, err) < 0)
		return err_wrap(err, "no key was pruned, since one file's key is unknown");
	if (make_durable(&inventory, err) < 0)
		return -1;
	keys = keyring_keys(keyring, &count);
	for (size_t i = 0; i < count; i++) {
		if (&keys[i].key == keyring_active(keyring) ||
		    json_object_get(uses, keys[i].key.id))
			continue;
		if (keyring_remove(keyring, &keys[i], err) < 0)
			return -1;
		*PUSH(pruned->at, pruned->count) = xstrdup(keys[i].key.id);
	}
	return 0;
}
