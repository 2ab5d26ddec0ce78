#include "backend/base/procfs.h"

#include "backend/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define LONGEST_FILE (1024UL * 1024)

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { STAT_PARENT = 4, STAT_GROUP, STAT_SESSION, STAT_STARTED = 22 };

pid_t procfs_self(void)
{
	char link[16] = "";

	if (readlink("/proc/self", link, sizeof(link) - 1) < 0)
		return 0;
	return (pid_t)strtol(link, NULL, 10);
}

static int open_process(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool read_stat(int process, pid_t pid, struct procfs_entry *entry)
{
	AUTO_BUF struct buf text = { 0 };
	unsigned long long fields[STAT_STARTED + 1];
	struct err err;
	const char *at;
	char *end;

	if (file_read_at(process, "stat", LONGEST_FILE, &text, &err) < 0)
		return false;
	/* The name before it may hold anything, parentheses too. */
	at = strrchr(buf_str(&text), ')');
	if (!at || strlen(at) < 4)
		return false;
	*entry = (struct procfs_entry){ .pid = pid, .state = at[2] };
	at += 3;
	for (int field = STAT_PARENT; field <= STAT_STARTED; field++, at = end)
		fields[field] = strtoull(at, &end, 10);
	entry->parent = (pid_t)fields[STAT_PARENT];
	entry->group = (pid_t)fields[STAT_GROUP];
	entry->session = (pid_t)fields[STAT_SESSION];
	entry->started = fields[STAT_STARTED];
	return true;
}

bool procfs_read(pid_t pid, struct procfs_entry *entry)
{
	AUTO_CLOSE int process = open_process(pid);

	return process >= 0 && read_stat(process, pid, entry);
}

msec_t procfs_started_at(const struct procfs_entry *entry)
{
	return (msec_t)entry->started * SECOND / sysconf(_SC_CLK_TCK);
}

/* The kernel lists children by the thread that made them. */
static void read_children(pid_t pid, struct buf *list)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
	DIR *threads = opendir(path);
	struct err ignored;

	if (!threads)
		return;
	for (const struct dirent *thread; (thread = readdir(threads));) {
		AUTO_FREE char *file = xasprintf("%s/children", thread->d_name);

		if (*thread->d_name != '.')
			file_read_at(dirfd(threads), file, 64 * LONGEST_FILE, list, &ignored);
	}
	closedir(threads);
}

struct walk {
	bool (*skip)(const struct procfs_entry *);
	struct procfs_entry *found;
	size_t count;
};

static bool was_found(const struct walk *walk, pid_t pid)
{
	for (size_t i = 0; i < walk->count; i++)
		if (walk->found[i].pid == pid)
			return true;
	return false;
}

static void add_children(struct walk *walk, pid_t parent)
{
	AUTO_BUF struct buf list = { 0 };
	struct procfs_entry child;
	char *at;

	read_children(parent, &list);
	at = list.data;
	/* By now a pid of the list may be a stranger's. */
	for (pid_t pid; list.len && (pid = (pid_t)strtol(at, &at, 10));)
		if (!was_found(walk, pid) && procfs_read(pid, &child) && child.parent == parent &&
		    !(walk->skip && walk->skip(&child)))
			*PUSH(walk->found, walk->count) = child;
}

struct procfs_entry *procfs_descendants(bool (*skip)(const struct procfs_entry *), size_t *count)
{
	struct walk walk = { .skip = skip };
	pid_t self = procfs_self();
	size_t next = 0;

	/* The second pass finds the orphans that came to the caller during the first. */
	for (int pass = 0; self && pass < 2; pass++) {
		add_children(&walk, self);
		while (next < walk.count)
			add_children(&walk, walk.found[next++].pid);
	}
	*count = walk.count;
	return walk.found;
}

void procfs_signal(const struct procfs_entry *entry, int signal)
{
	AUTO_CLOSE int process = open_process(entry->pid);
	struct procfs_entry now;

	if (process < 0 || !read_stat(process, entry->pid, &now) || now.started != entry->started)
		return;
	if (syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0 || errno == ESRCH)
		return;
	/* Older seccomp profiles refuse that call. */
	if (procfs_self() == getpid())
		kill(entry->pid, signal);
}

bool procfs_is_within(pid_t pid, pid_t tree)
{
	struct procfs_entry entry = { .parent = pid };

	while (entry.parent != tree)
		if (!procfs_read(entry.parent, &entry))
			return false;
	return procfs_self() == getpid();
}

static bool read_status(pid_t pid, struct buf *status)
{
	AUTO_CLOSE int process = open_process(pid);
	struct err err;

	return process >= 0 && file_read_at(process, "status", LONGEST_FILE, status, &err) == 0;
}

bool procfs_has_id(pid_t pid, const char *kind, unsigned id)
{
	AUTO_FREE char *label = xasprintf("\n%s:", kind);
	AUTO_BUF struct buf status = { 0 };
	unsigned long ids[3]; /* real, effective, saved */
	const char *at;
	char *end;

	if (procfs_self() != getpid() || !read_status(pid, &status) ||
	    !(at = strstr(buf_str(&status), label)))
		return false;
	at += strlen(label);
	for (size_t i = 0; i < ARRAY_LEN(ids); i++, at = end)
		ids[i] = strtoul(at, &end, 10);
	return ids[0] == id || ids[2] == id;
}

char *procfs_describe_mount(dev_t device)
{
	AUTO_FREE char *number = xasprintf("%u:%u ", major(device), minor(device));
	AUTO_BUF struct buf table = { 0 };
	struct err ignored;

	if (file_read("/proc/self/mountinfo", 64 * LONGEST_FILE, &table, &ignored) < 0)
		return NULL;
	for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, " ");
		strsep(&line, " ");
		if (line && str_after(line, number) && (line = strstr(line, " - ")))
			return xstrdup(line + strlen(" - "));
	}
	return NULL;
}

static void unescape(char *field)
{
	char *to = field;

	for (; *field; field++) {
		bool is_octal = *field == '\\' && strspn(field + 1, "01234567") >= 3;

		*to++ = (char)(is_octal ? (field[1] & 7) << 6 | (field[2] & 7) << 3 | (field[3] & 7)
					: *field);
		field += is_octal ? 3 : 0;
	}
	*to = '\0';
}

/* getmntent() would bring scanf() into the static notifier, and make it a tenth larger. */
json_t *procfs_mount_points(struct err *err)
{
	AUTO_BUF struct buf table = { 0 };
	json_t *points;

	if (file_read("/proc/self/mounts", 64 * LONGEST_FILE, &table, err) < 0)
		return NULL;
	points = json_pack("{s:b}", "/", true);
	for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
		char *point = strsep(&line, " ") ? strsep(&line, " ") : NULL;

		if (!line || str_after(line, "fuse.leasefs "))
			continue;
		unescape(point);
		json_object_set_nocheck(points, point, json_true());
	}
	return points;
}

static bool mask_has(const struct buf *status, const char *label, int signal)
{
	const char *line = strstr(buf_str(status), label);

	return line && (strtoull(line + strlen(label), NULL, 16) >> (signal - 1) & 1);
}

enum disposition procfs_disposition(pid_t pid, int signal)
{
	AUTO_BUF struct buf status = { 0 };

	if (!read_status(pid, &status))
		return DISPOSITION_NONE;
	if (mask_has(&status, "\nSigCgt:", signal))
		return DISPOSITION_CAUGHT;
	/* Shells block every signal while they fork, which says nothing about this one. */
	if (mask_has(&status, "\nSigBlk:", signal) && !mask_has(&status, "\nSigBlk:", SIGSEGV))
		return DISPOSITION_BLOCKED;
	return DISPOSITION_NONE;
}
