#include "mount/keeper/landlock.h"

#include "backend/base/file.h"
#include "backend/store/disk.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All the rights of version 2, which is the first that lets a file change directories. */
#define EVERYTHING ((UINT64_C(1) << 14) - 1)
#define REFER (UINT64_C(1) << 13)
/* Version 3. */
#define TRUNCATE (UINT64_C(1) << 14)

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define RENAME                                                                                     \
	(LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |                          \
	 LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM | \
	 REFER)
#define WRITE (READ | RENAME | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE)

static uint64_t handled;

static void allow_at(int rules, int fd, uint64_t access)
{
	syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH,
		&(struct landlock_path_beneath_attr){ access & handled, fd }, 0);
}

/* What is missing needs no rule. */
static void allow(int rules, const char *path, uint64_t access)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd >= 0)
		allow_at(rules, fd, access);
}

static int begin(struct err *err)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	int rules;

	if (version < 0)
		return err_sys(err, "Landlock is not available");
	if (version < 2)
		return err_set(err, "the Landlock of Linux 5.19 or later is needed");
	handled = EVERYTHING | (version >= 3 ? TRUNCATE : 0);
	rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	if (rules < 0)
		return err_sys(err, "Landlock");
#ifdef __SANITIZE_ADDRESS__
	AUTO_FREE char *options = xstrdup(getenv("ASAN_OPTIONS"));
	char *reports = options ? strstr(options, "log_path=") : NULL;

	allow(rules, "/proc", READ);
	allow(rules, "/proc/self/exe", LANDLOCK_ACCESS_FS_READ_FILE);
	if (reports)
		allow(rules, dirname(strsep(&reports, ":") + strlen("log_path=")), WRITE);
#endif
	return rules;
}

/* Libraries, which libc loads late, time zones and the system's certificates. */
static void allow_system(int rules)
{
	static const char *const directories[] = { "/usr", "/lib", "/lib64",
						   "/sys/devices/system/cpu" };

	for (size_t i = 0; i < ARRAY_LEN(directories); i++)
		allow(rules, directories[i], READ);
}

int landlock_for_worker(const char *state_dir, struct err *err)
{
	static const char *const parts[] = { ".",        DISK_KEYRING, DISK_STORE,
					     DISK_STATE, DISK_LOGINS,  DISK_ASIDE };
	AUTO_FREE char *resolver = realpath("/etc/resolv.conf", NULL);
	int rules = begin(err);

	if (rules < 0)
		return -1;
	allow_system(rules);
	allow(rules, "/proc", READ);
	/* A rule is on an inode, and the resolver's files are replaced by rename. */
	allow(rules, "/etc", READ);
	allow(rules, "/run/systemd/resolve", READ);
	if (resolver)
		allow(rules, dirname(resolver), READ);
	/* Each may be a link to elsewhere. */
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		AUTO_FREE char *path = disk_join(state_dir, parts[i]);

		allow(rules, path, WRITE);
	}
	return rules;
}

int landlock_for_publisher(int root, bool writes, struct err *err)
{
	int rules = begin(err);

	if (rules >= 0)
		allow_at(rules, root, writes ? WRITE : RENAME);
	return rules;
}

int landlock_for_renderer(struct err *err)
{
	int rules = begin(err);

	if (rules >= 0) {
		allow_system(rules);
		allow(rules, "/etc/localtime", LANDLOCK_ACCESS_FS_READ_FILE);
	}
	return rules;
}

int landlock_enforce(int rules, struct err *err)
{
	if (rules >= 0 && syscall(SYS_landlock_restrict_self, rules, 0) < 0)
		return err_sys(err, "Landlock");
	return rules < 0 ? -1 : 0;
}
