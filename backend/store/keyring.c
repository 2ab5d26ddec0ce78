#include "backend/store/keyring.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/store/disk.h"
#include "backend/store/key_file.h"
#include "backend/store/lock.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACTIVE "active"
#define SUFFIX ".key"
#define FILE_NAME_SIZE (KEY_ID_LEN + sizeof(SUFFIX))

struct keyring {
	char *root, *dir;
	char *key_file;     /* as given, or as recalled */
	struct key wrapper; /* from `key_file`; key_none until that is read */
	int lock;

	/* While locked. */
	struct keyring_key *keys;
	size_t count;
	char active[FILE_NAME_SIZE + 1];
	bool unnoted; /* the keyring's note does not lead to `wrapper` */
};

struct keyring *keyring_new(const char *state_dir, const char *key_file)
{
	struct keyring *keyring = NEW(struct keyring);

	keyring->root = file_absolute(state_dir);
	keyring->dir = disk_join(keyring->root, DISK_KEYRING);
	keyring->key_file = key_file ? file_absolute(key_file) : NULL;
	keyring->wrapper = key_none;
	keyring->lock = -1;
	return keyring;
}

void keyring_unlock(struct keyring **locked)
{
	struct keyring *keyring = *locked;

	if (!keyring)
		return;
	free(keyring->keys);
	keyring->keys = NULL;
	keyring->count = 0;
	lock_release(&keyring->lock);
}

void keyring_cleanup(struct keyring **keyring)
{
	if (!*keyring)
		return;
	keyring_unlock(keyring);
	free((*keyring)->root);
	free((*keyring)->dir);
	free((*keyring)->key_file);
	free(*keyring);
	*keyring = NULL;
}

const char *keyring_state_dir(const struct keyring *keyring)
{
	return keyring->root;
}

const struct keyring_key *keyring_keys(const struct keyring *keyring, size_t *count)
{
	*count = keyring->count;
	return keyring->keys;
}

/* It is also the key's logical name. */
static const char *file_name(const char *id, char name[FILE_NAME_SIZE])
{
	snprintf(name, FILE_NAME_SIZE, "%.*s" SUFFIX, KEY_ID_LEN, id);
	return name;
}

char *keyring_key_path(const struct keyring *keyring, const char *id)
{
	char name[FILE_NAME_SIZE];

	return disk_join(keyring->dir, file_name(id, name));
}

static const struct keyring_key *find_key(const struct keyring *keyring, const char *id)
{
	for (size_t i = 0; i < keyring->count; i++)
		if (strncmp(keyring->keys[i].key.id, id, KEY_ID_LEN) == 0)
			return &keyring->keys[i];
	return NULL;
}

const struct key *keyring_active(const struct keyring *keyring)
{
	const struct keyring_key *active = find_key(keyring, keyring->active);

	return active && !active->damaged ? &active->key : NULL;
}

int keyring_unseal(const struct keyring *keyring, const struct buf *file, const char *name,
		   struct buf *plain, struct err *err)
{
	const struct keyring_key *key;
	char id[KEY_ID_LEN + 1];

	if (sealed_key_id(file, id, err) < 0)
		return -1;
	key = find_key(keyring, id);
	if (!key || key->damaged)
		return err_code(err, ENOKEY, "its key %s is %s (%s/%s" SUFFIX ")", id,
				key ? "damaged" : "lost", keyring->dir, id);
	return sealed_open(file, &key->key, name, plain, err);
}

static bool has_wrapper(const struct keyring *keyring)
{
	return !streq(keyring->wrapper.id, key_none.id);
}

static int read_wrapper(struct keyring *keyring, struct err *err)
{
	if (!keyring->key_file || has_wrapper(keyring))
		return 0;
	return key_file_read(keyring->key_file, &keyring->wrapper, err);
}

/* Follows the note if no key_file was given; otherwise finds out whether the note still serves. */
static int consult_note(struct keyring *keyring, struct err *err)
{
	AUTO_KEY struct key noted = key_none;
	AUTO_FREE char *path = NULL;

	if (key_file_recall(keyring->dir, &path, err) < 0)
		return -1;
	if (!keyring->key_file && path) {
		if (key_file_read(path, &keyring->wrapper, err) < 0)
			return err_code(err, EKEYREJECTED,
					"%s; it wraps the keyring: if it has moved, name it with "
					"--key-file or key_file",
					err->text);
		keyring->key_file = xstrdup(path);
	}
	keyring->unnoted = keyring->key_file && !streq(path, keyring->key_file) &&
			   key_file_is_lasting(keyring->key_file) &&
			   (!path || key_file_read(path, &noted, err) < 0 ||
			    !streq(noted.id, keyring->wrapper.id));
	return 0;
}

/* Fails with EKEYREJECTED if another key_file wrapped it. */
static int read_key(const struct keyring *keyring, const char *name, struct keyring_key *key,
		    struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };
	char wrapper[KEY_ID_LEN + 1];
	uint64_t created;

	if (disk_read(keyring->dir, name, &file, err) < 0 || sealed_key_id(&file, wrapper, err) < 0)
		return -1;
	/* Both are tried, so that damage to the wrapper's id is not taken for a wrong key_file. */
	key->wrapped = sealed_open(&file, &key_none, name, &plain, err) < 0;
	if (key->wrapped && sealed_open(&file, &keyring->wrapper, name, &plain, err) < 0) {
		if (!streq(wrapper, key_none.id) && !streq(wrapper, keyring->wrapper.id))
			err_code(err, EKEYREJECTED, "wrapped with another key file");
		return -1;
	}
	if (plain.len != KEY_BYTES + sizeof(created))
		return err_code(err, EBADMSG, "damaged: not a key");
	memcpy(key->key.bytes, plain.data, KEY_BYTES);
	memcpy(&created, plain.data + KEY_BYTES, sizeof(created));
	key->created = (msec_t)be64toh(created);
	return 0;
}

static int write_key(const struct keyring *keyring, struct keyring_key *key, struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };
	uint64_t created = htobe64((uint64_t)key->created);
	char name[FILE_NAME_SIZE];

	buf_add(&plain, key->key.bytes, KEY_BYTES);
	buf_add(&plain, &created, sizeof(created));
	sealed_make(&file, &keyring->wrapper, file_name(key->key.id, name), &plain);
	if (disk_put(keyring->dir, name, &file, err) < 0)
		return -1;
	key->wrapped = has_wrapper(keyring);
	return 0;
}

static int compare_age(const void *left, const void *right)
{
	const struct keyring_key *a = left, *b = right;

	return (a->created > b->created) - (a->created < b->created);
}

static int refuse_wrapper(const struct keyring *keyring, struct err *err)
{
	if (keyring->key_file)
		return err_code(err, EKEYREJECTED, "the key file %s does not fit the keyring in %s",
				keyring->key_file, keyring->dir);
	return err_code(err, EKEYREJECTED,
			"the keyring in %s is wrapped with a key file; name it with --key-file, "
			"LEASEFS_KEY_FILE or key_file",
			keyring->dir);
}

static int read_keys(struct keyring *keyring, struct err *err)
{
	AUTO_NAMES struct names names = { 0 };
	bool foreign = false, fits = false;

	if (disk_list(keyring->dir, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct keyring_key *key;

		if (!key_id_at(names.at[i]) || !streq(names.at[i] + KEY_ID_LEN, SUFFIX))
			continue;
		key = PUSH(keyring->keys, keyring->count);
		memcpy(key->key.id, names.at[i], KEY_ID_LEN);
		key->damaged = read_key(keyring, names.at[i], key, err) < 0;
		if (!key->damaged)
			fits |= key->wrapped;
		else if (err->code == EKEYREJECTED)
			foreign = true;
		else if (!sealed_is_unreadable(err) && err->code != ENOENT)
			return err_wrap(err, "%s/%s", keyring->dir, names.at[i]);
	}
	if (keyring->count)
		qsort(keyring->keys, keyring->count, sizeof(*keyring->keys), compare_age);
	/* Beside a key that fits, one that names another wrapper is merely damaged. */
	return foreign && !fits ? refuse_wrapper(keyring, err) : 0;
}

static int acquire(struct keyring *keyring, bool exclusive, struct err *err)
{
	AUTO_FREE char *active = disk_join(keyring->dir, ACTIVE);

	keyring_unlock(&keyring);
	keyring->lock = lock_take(keyring->root, exclusive, err);
	if (keyring->lock < 0)
		return -1;
	memset(keyring->active, 0, sizeof(keyring->active));
	if (readlink(active, keyring->active, sizeof(keyring->active) - 1) < 0)
		keyring->active[0] = '\0';
	return consult_note(keyring, err) < 0 ? -1 : read_keys(keyring, err);
}

int keyring_check_owner(const struct keyring *keyring, struct err *err)
{
	struct stat info;

	if (stat(keyring->dir, &info) == 0 && info.st_uid != geteuid() &&
	    !(info.st_uid == 0 && info.st_gid == getegid() && info.st_mode & S_IWGRP))
		return err_code(err, EPERM, "%s belongs to uid %u; run this as that user",
				keyring->dir, info.st_uid);
	return 0;
}

/* The link comes last, so whoever finds it finds a key that is durable. */
static int create_key(struct keyring *keyring, struct err *err)
{
	AUTO_FREE char *link = disk_temporary(keyring->dir);
	AUTO_FREE char *active = disk_join(keyring->dir, ACTIVE);
	struct keyring_key *key = PUSH(keyring->keys, keyring->count);
	char name[FILE_NAME_SIZE];

	key_generate(&key->key);
	key->created = clock_wall();
	if (disk_create_root(keyring->root, err) < 0 || write_key(keyring, key, err) < 0 ||
	    disk_sync_root(keyring->root, err) < 0)
		return -1;
	if (symlink(file_name(key->key.id, name), link) < 0 || rename(link, active) < 0)
		return err_sys(err, "cannot write %s", active);
	memcpy(keyring->active, name, sizeof(name));
	return 0;
}

int keyring_add(struct keyring *keyring, struct err *err)
{
	return create_key(keyring, err) < 0 ? -1 : disk_sync(keyring->dir, err);
}

int keyring_remove(struct keyring *keyring, const struct keyring_key *key, struct err *err)
{
	AUTO_FREE char *aside = NULL;
	char name[FILE_NAME_SIZE];

	file_name(key->key.id, name);
	if (key->damaged && !(aside = disk_set_aside(keyring->root, keyring->dir, name, err)))
		return -1;
	return disk_put(keyring->dir, name, NULL, err);
}

static bool needs_wrapping(const struct keyring *keyring, const struct keyring_key *key)
{
	return has_wrapper(keyring) && !key->wrapped && !key->damaged;
}

static bool is_settled(const struct keyring *keyring, enum keyring_mode mode)
{
	for (size_t i = 0; i < keyring->count; i++)
		if (needs_wrapping(keyring, &keyring->keys[i]))
			return false;
	return !keyring->unnoted && (mode != KEYRING_WRITE || keyring_active(keyring));
}

/* Does what is_settled() missed. Cut short at any step, the next user of the keyring goes on. */
static int settle(struct keyring *keyring, enum keyring_mode mode, struct err *err)
{
	if (keyring_check_owner(keyring, err) < 0 ||
	    (keyring->unnoted && key_file_remember(keyring->dir, keyring->key_file, err) < 0))
		return -1;
	for (size_t i = 0; i < keyring->count; i++) {
		if (!needs_wrapping(keyring, &keyring->keys[i]))
			continue;
		if (write_key(keyring, &keyring->keys[i], err) < 0)
			return -1;
		log_info("wrapped key %s with the key file %s", keyring->keys[i].key.id,
			 keyring->key_file);
	}
	/* A noted key_file gets a key at once, by which a wrong one can be told. */
	if (!keyring_active(keyring) && (mode == KEYRING_WRITE || keyring->unnoted))
		return create_key(keyring, err);
	return 0;
}

static int lock_and_settle(struct keyring *keyring, enum keyring_mode mode, struct err *err)
{
	if (disk_check_root(keyring->root, err) < 0 || read_wrapper(keyring, err) < 0)
		return -1;
	if ((mode == KEYRING_WRITE || keyring->key_file) && access(keyring->dir, F_OK) < 0 &&
	    disk_create_root(keyring->root, err) < 0 && mode == KEYRING_WRITE)
		return -1;
	if ((mode != KEYRING_READ && keyring_check_owner(keyring, err) < 0) ||
	    acquire(keyring, mode == KEYRING_EXCLUSIVE, err) < 0)
		return -1;
	if (is_settled(keyring, mode))
		return 0;
	if (acquire(keyring, true, err) < 0)
		return -1;
	if (settle(keyring, mode, err) == 0)
		return 0;
	if (mode != KEYRING_READ)
		return -1;
	/* A full or read-only disk can still be read. */
	log_warn("cannot take the key file into use: %s", err->text);
	return acquire(keyring, false, err);
}

struct keyring *keyring_lock(struct keyring *keyring, enum keyring_mode mode, struct err *err)
{
	if (lock_and_settle(keyring, mode, err) == 0)
		return keyring;
	keyring_unlock(&keyring);
	return NULL;
}
