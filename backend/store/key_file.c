#include "backend/store/key_file.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"
#include "backend/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#define NOTE "key-file-path"
#define FEWEST_BYTES 16
#define CONTEXT "leasefs1"

enum { SUBKEY_WRAP = 1, SUBKEY_ID };

int key_file_read(const char *path, struct key *key, struct err *err)
{
	unsigned char master[crypto_kdf_KEYBYTES], id[crypto_kdf_BYTES_MIN];
	AUTO_BUF struct buf bytes = { 0 };

	if (path_read(path, MIB, &bytes, err) < 0)
		return err_code(err, EKEYREJECTED, "cannot read the key file %s", err->text);
	if (bytes.len < FEWEST_BYTES)
		return err_code(err, EKEYREJECTED,
				"the key file %s has fewer than %d bytes; make one with "
				"`head -c 32 /dev/urandom`",
				path, FEWEST_BYTES);
	crypto_generichash(master, sizeof(master), (unsigned char *)bytes.data, bytes.len, NULL, 0);
	crypto_kdf_derive_from_key(key->bytes, sizeof(key->bytes), SUBKEY_WRAP, CONTEXT, master);
	crypto_kdf_derive_from_key(id, sizeof(id), SUBKEY_ID, CONTEXT, master);
	sodium_bin2hex(key->id, sizeof(key->id), id, KEY_ID_LEN / 2);
	sodium_memzero(master, sizeof(master));
	return 0;
}

int key_file_recall(const char *dir, char **path, struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };
	char id[KEY_ID_LEN + 1];

	*path = NULL;
	if (disk_read(dir, NOTE, &file, err) == 0 && sealed_key_id(&file, id, err) == 0 &&
	    sealed_open(&file, &key_none, NOTE, &plain, err) == 0)
		*path = buf_take(&plain);
	else if (err->code != ENOENT && !sealed_is_unreadable(err))
		return err_wrap(err, "%s/" NOTE, dir);
	return 0;
}

/* Not a symbolic link, which a backup might follow and so put the key beside what it protects. */
int key_file_remember(const char *dir, const char *path, struct err *err)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };

	buf_add_str(&plain, path);
	sealed_make(&file, &key_none, NOTE, &plain);
	return disk_put(dir, NOTE, &file, err);
}

bool key_file_is_lasting(const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct stat info;
	struct err ignored;

	if (str_after(path, "/dev/fd/") || str_after(path, "/proc/") || streq(path, "/dev/stdin"))
		return false;
	if (stat(path, &info) == 0)
		return S_ISREG(info.st_mode);
	/* The worker may not see it, but can have it opened. */
	fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, &ignored);
	return fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
}
