#include "backend/store/state.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/store/disk.h"
#include "backend/store/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct state {
	struct keyring *keyring;
	char *instance;
	char *parent, *dir; /* state/ and state/INSTANCE */
	bool dir_is_durable;
	struct map stuck; /* names of unreadable records that could not be set aside yet */
};

struct record {
	char *name;
	struct buf data;
	char *fault; /* why it is unreadable, or NULL */
};

struct record_list {
	struct record *at;
	size_t count;
};

#define AUTO_RECORDS CLEANUP(records_free)

static void records_free(struct record_list *records)
{
	for (size_t i = 0; i < records->count; i++) {
		free(records->at[i].name);
		buf_free(&records->at[i].data);
		free(records->at[i].fault);
	}
	free(records->at);
}

bool state_name_is_valid(const char *name)
{
	return name[0] && name[0] != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

char *state_sealed_name(const char *name)
{
	return disk_join(DISK_STATE, name);
}

struct state *state_open(const char *state_dir, const char *key_file, const char *instance,
			 struct err *err)
{
	struct state *state;

	if (!state_name_is_valid(instance)) {
		err_code(err, EINVAL, "\"%s\" can't name an instance", instance);
		return NULL;
	}
	state = NEW(struct state);
	state->keyring = keyring_new(state_dir, key_file);
	state->instance = xstrdup(instance);
	state->parent = disk_join(keyring_state_dir(state->keyring), DISK_STATE);
	state->dir = disk_join(state->parent, instance);
	return state;
}

void state_close(struct state *state)
{
	if (!state)
		return;
	if (!streq(state->instance, STATE_DAEMON))
		rmdir(state->dir);
	keyring_cleanup(&state->keyring);
	map_clear(&state->stuck, NULL);
	free(state->instance);
	free(state->parent);
	free(state->dir);
	free(state);
}

/* Changes nothing. */
static int read_records(const struct state *state, const char *dir, struct record_list *records,
			struct err *err)
{
	AUTO_NAMES struct names names = { 0 };

	if (disk_list(dir, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *sealed_name = state_sealed_name(names.at[i]);
		struct record *record = PUSH(records->at, records->count);
		AUTO_BUF struct buf file = { 0 };

		record->name = xstrdup(names.at[i]);
		if (disk_read(dir, record->name, &file, err) == 0 &&
		    keyring_unseal(state->keyring, &file, sealed_name, &record->data, err) == 0)
			continue;
		if (!sealed_is_unreadable(err))
			return err_wrap(err, "%s/%s", dir, record->name);
		record->fault = xstrdup(err->text);
	}
	return 0;
}

static bool set_aside(const struct state *state, const char *dir, const struct record *record)
{
	AUTO_FREE char *path = disk_join(dir, record->name);
	struct err err;
	AUTO_FREE char *aside =
		disk_set_aside(keyring_state_dir(state->keyring), dir, record->name, &err);

	if (!aside) {
		log_warn("lease record %s: %s; %s", path, record->fault, err.text);
		return false;
	}
	unlink(path);
	log_warn("lease record %s: %s; it is set aside as %s", path, record->fault, aside);
	return true;
}

/* With the keyring unlocked, so that `found` may take its time. */
static void deliver(struct record_list *records, state_record_fn *found, void *context)
{
	for (size_t i = 0; i < records->count; i++) {
		if (!records->at[i].fault)
			found(context, records->at[i].name, &records->at[i].data);
		buf_free(&records->at[i].data);
	}
}

int state_load(struct state *state, state_record_fn *found, void *context, struct err *err)
{
	AUTO_UNLOCK struct keyring *locked = keyring_lock(state->keyring, KEYRING_READ, err);
	AUTO_RECORDS struct record_list records = { 0 };

	if (!locked)
		return err->code == ENOENT ? 0 : -1;
	if (read_records(state, state->dir, &records, err) < 0)
		return -1;
	disk_sweep(state->dir);
	for (size_t i = 0; i < records.count; i++)
		if (records.at[i].fault && !set_aside(state, state->dir, &records.at[i]))
			map_put_str(&state->stuck, records.at[i].name, state);
	keyring_unlock(&locked);
	deliver(&records, found, context);
	return 0;
}

int state_peek(struct state *state, state_record_fn *found, void *context, struct err *err)
{
	AUTO_UNLOCK struct keyring *locked = keyring_lock(state->keyring, KEYRING_READ, err);
	AUTO_RECORDS struct record_list records = { 0 };

	if (!locked || read_records(state, state->dir, &records, err) < 0)
		return -1;
	deliver(&records, found, context);
	return 0;
}

static int make_own_dir(struct state *state, struct err *err)
{
	if (state->dir_is_durable && access(state->dir, F_OK) == 0)
		return 0;
	if (disk_make_dir(state->parent, err) < 0 || disk_make_dir(state->dir, err) < 0)
		return -1;
	state->dir_is_durable = false;
	return 0;
}

/* Apart from make_own_dir(): after a write, it finds the journal committed already. */
static int sync_own_dir(struct state *state, struct err *err)
{
	if (!state->dir_is_durable && disk_sync(state->parent, err) < 0)
		return -1;
	state->dir_is_durable = true;
	return 0;
}

/* A record whose name is taken here stays where it is, for a later call. */
static void move_record(struct state *state, const char *dir, struct record *record,
			struct record_list *moved)
{
	AUTO_FREE char *from = disk_join(dir, record->name);
	AUTO_FREE char *to = disk_join(state->dir, record->name);

	if (access(to, F_OK) == 0 || rename(from, to) < 0)
		return;
	*PUSH(moved->at, moved->count) = *record;
	*record = (struct record){ 0 };
}

static int adopt_instance(struct state *state, const char *instance, struct record_list *moved,
			  struct err *err)
{
	AUTO_FREE char *dir = disk_join(state->parent, instance);
	AUTO_CLOSE int claim = disk_open(dir, O_RDONLY | O_DIRECTORY);
	AUTO_RECORDS struct record_list records = { 0 };

	/* One adopter takes them all: a lease can't be revoked apart from its login. */
	if (claim < 0 || flock(claim, LOCK_EX | LOCK_NB) < 0)
		return 0;
	if (read_records(state, dir, &records, err) < 0 ||
	    (records.count && (make_own_dir(state, err) < 0 || sync_own_dir(state, err) < 0)))
		return -1;
	for (size_t i = 0; i < records.count; i++) {
		if (records.at[i].fault)
			set_aside(state, dir, &records.at[i]);
		else
			move_record(state, dir, &records.at[i], moved);
	}
	if (records.count && disk_sync(state->dir, err) < 0)
		return -1;
	disk_sweep(dir);
	rmdir(dir);
	return 0;
}

int state_adopt(struct state *state, bool (*is_alive)(void *context, const char *instance),
		state_record_fn *found, void *context, struct err *err)
{
	AUTO_RECORDS struct record_list moved = { 0 };
	AUTO_NAMES struct names instances = { 0 };

	if (disk_list(state->parent, &instances, err) < 0)
		return -1;
	for (size_t i = 0; i < instances.count; i++) {
		AUTO_UNLOCK struct keyring *locked = NULL;
		const char *other = instances.at[i];

		if (streq(other, state->instance) || streq(other, STATE_DAEMON) ||
		    is_alive(context, other))
			continue;
		locked = keyring_lock(state->keyring, KEYRING_READ, err);
		if (!locked || adopt_instance(state, other, &moved, err) < 0)
			log_warn("cannot take over the leases of %s: %s", other, err->text);
	}
	deliver(&moved, found, context);
	return 0;
}

/* Fails for a bad name, and for an unreadable record that still cannot be set aside. */
static int admit(struct state *state, const struct state_change *change, struct err *err)
{
	AUTO_FREE char *aside = NULL;

	if (!state_name_is_valid(change->name))
		return err_code(err, EINVAL, "\"%s\" can't name a record", change->name);
	if (!map_get_str(&state->stuck, change->name))
		return 0;
	aside = disk_set_aside(keyring_state_dir(state->keyring), state->dir, change->name, err);
	if (!aside && err->code != ENOENT)
		return -1;
	map_remove_str(&state->stuck, change->name);
	return 0;
}

/* Clears `failed` on those that it made. With a NULL `key` it makes only the removals. */
static int apply(struct state *state, const struct key *key, struct state_change *changes,
		 size_t count, struct err *err)
{
	AUTO_FREE struct disk_change *batch = xcalloc(count, sizeof(*batch));
	AUTO_FREE struct buf *files = xcalloc(count, sizeof(*files));
	AUTO_FREE size_t *origin = xcalloc(count, sizeof(*origin));
	size_t taken = 0;
	bool durable;
	int result;

	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *sealed_name = state_sealed_name(changes[i].name);

		if ((!key && !changes[i].remove) || admit(state, &changes[i], err) < 0)
			continue;
		if (!changes[i].remove) {
			sealed_make(&files[taken], key, sealed_name, &changes[i].data);
			buf_free(&changes[i].data);
			batch[taken].bytes = &files[taken];
		}
		batch[taken].name = changes[i].name;
		origin[taken++] = i;
	}
	result = disk_apply(state->dir, batch, taken, err);
	durable = !key || sync_own_dir(state, err) == 0;
	for (size_t i = 0; i < taken; i++) {
		changes[origin[i]].failed = batch[i].failed || !durable;
		buf_free(&files[i]);
	}
	return durable && taken == count ? result : -1;
}

int state_write(struct state *state, struct state_change *changes, size_t count, struct err *err)
{
	AUTO_UNLOCK struct keyring *locked = NULL;
	size_t removals = 0;
	struct err later;

	for (size_t i = 0; i < count; i++) {
		changes[i].failed = true;
		removals += changes[i].remove;
	}
	if (removals < count) {
		locked = keyring_lock(state->keyring, KEYRING_WRITE, err);
		if (locked && make_own_dir(state, err) == 0)
			return apply(state, keyring_active(locked), changes, count, err);
		if (!removals)
			return -1;
	}
	/* Removals need no key and no space, and may be what frees some. */
	locked = keyring_lock(state->keyring, KEYRING_READ, &later);
	if (!locked && later.code != ENOENT) {
		*err = later;
		return -1;
	}
	return apply(state, NULL, changes, count, err);
}
