#include "backend/provider/local/watch.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "backend/base/map.h"
#include "backend/store/store.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_INTERVAL SECOND
/* The group of lists, which any entry may change. No file has this name. */
#define LISTS "/"
#define SELF_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

/* The watches of one file name. */
struct group {
	char *name;
	LIST_HEAD(, member) members;
};

struct member {
	struct watch *watch;
	struct group *group;
	bool is_due;
	LIST_ENTRY(member) in_group;
	TAILQ_ENTRY(member) in_due;
};

struct local_watcher {
	char *store_dir;
	struct map groups;
	TAILQ_HEAD(, member) due;
	struct timer tell, poll;
	struct io io;
	int fd, wd;    /* `wd` is negative when nothing is watched */
	char *awaited; /* while an ancestor is watched in the store's place: its missing child */
	/* While polling: the store's ctime at the last poll, and whether that poll found it new. */
	struct timespec stamp;
	bool stamp_was_new;
};

struct local_watcher *local_watcher_new(const char *state_dir)
{
	struct local_watcher *watcher = NEW(struct local_watcher);
	AUTO_FREE char *root = file_absolute(state_dir);

	watcher->store_dir = disk_join(root, DISK_STORE);
	watcher->fd = watcher->wd = -1;
	TAILQ_INIT(&watcher->due);
	return watcher;
}

void local_watcher_free(struct local_watcher *watcher)
{
	timer_cancel(&watcher->tell);
	timer_cancel(&watcher->poll);
	loop_unwatch(&watcher->io);
	fd_close(&watcher->fd);
	free(watcher->store_dir);
	free(watcher->awaited);
	free(watcher);
}

/* From a queue, because a callback may remove any watch. */
static void tell_due(struct timer *timer)
{
	struct local_watcher *watcher = container_of(timer, struct local_watcher, tell);
	struct member *member;

	while ((member = TAILQ_FIRST(&watcher->due))) {
		TAILQ_REMOVE(&watcher->due, member, in_due);
		member->is_due = false;
		member->watch->changed(member->watch);
	}
}

static void mark_group(struct local_watcher *watcher, const struct group *group, bool is_guess)
{
	struct member *member;

	if (!group)
		return;
	LIST_FOREACH(member, &group->members, in_group) {
		member->watch->poll_ms = watcher->wd < 0 ? POLL_INTERVAL : 0;
		member->watch->is_guess = is_guess;
		if (!member->is_due)
			TAILQ_INSERT_TAIL(&watcher->due, member, in_due);
		member->is_due = true;
	}
	timer_set(&watcher->tell, timer_now(), tell_due);
}

static void mark_all(struct local_watcher *watcher, bool is_guess)
{
	AUTO_FREE void **groups = map_values(&watcher->groups);

	for (void **group = groups; *group; group++)
		mark_group(watcher, *group, is_guess);
}

/* Watches the store, or else its nearest ancestor. False if it must be done again. */
static bool watch_nearest(struct local_watcher *watcher)
{
	AUTO_FREE char *path = xstrdup(watcher->store_dir), *missing = NULL;
	uint32_t events = IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE | IN_CLOSE_WRITE;

	if (watcher->wd >= 0)
		inotify_rm_watch(watcher->fd, watcher->wd);
	free(watcher->awaited);
	watcher->awaited = NULL;
	while ((watcher->wd = inotify_add_watch(watcher->fd, *path ? path : "/",
						events | SELF_EVENTS | IN_ONLYDIR)) < 0) {
		if (errno != ENOENT || !*path)
			return true;
		free(missing);
		missing = xstrdup(path);
		*strrchr(path, '/') = '\0';
		events = IN_CREATE | IN_MOVED_TO;
	}
	if (!missing)
		return true;
	watcher->awaited = xstrdup(strrchr(missing, '/') + 1);
	return access(missing, F_OK) < 0;
}

static void on_events(struct io *io, uint32_t events);
static void on_poll(struct timer *timer);

static void arm(struct local_watcher *watcher)
{
	if (watcher->fd < 0 && (watcher->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0)
		loop_watch(&watcher->io, watcher->fd, EPOLLIN, on_events);
	while (watcher->fd >= 0 && !watch_nearest(watcher))
		;
	if (watcher->wd < 0)
		timer_set(&watcher->poll, timer_now() + POLL_INTERVAL, on_poll);
}

/*
 * Every put and rm changes the directory. A new stamp counts at two polls, because a second change
 * within one tick of the filesystem's clock leaves it as it is.
 */
static bool store_has_changed(struct local_watcher *watcher)
{
	bool was_new = watcher->stamp_was_new;
	struct stat store;

	if (stat(watcher->store_dir, &store) < 0)
		store.st_ctim = (struct timespec){ 0 };
	watcher->stamp_was_new = store.st_ctim.tv_sec != watcher->stamp.tv_sec ||
				 store.st_ctim.tv_nsec != watcher->stamp.tv_nsec;
	watcher->stamp = store.st_ctim;
	return was_new || watcher->stamp_was_new;
}

static void on_poll(struct timer *timer)
{
	struct local_watcher *watcher = container_of(timer, struct local_watcher, poll);

	if (!watcher->groups.count)
		return;
	arm(watcher);
	mark_all(watcher, watcher->wd < 0 && !store_has_changed(watcher));
}

static void handle(struct local_watcher *watcher, const struct inotify_event *event)
{
	const char *name = event->len ? event->name : "";

	if (event->wd != watcher->wd && !(event->mask & IN_Q_OVERFLOW))
		return;
	if ((event->mask & (SELF_EVENTS | IN_IGNORED | IN_Q_OVERFLOW)) ||
	    streq(name, watcher->awaited)) {
		arm(watcher);
		mark_all(watcher, false);
	} else if (!watcher->awaited && name[0] != '.') {
		mark_group(watcher, map_get_str(&watcher->groups, name), false);
		mark_group(watcher, map_get_str(&watcher->groups, LISTS), false);
	}
}

static void on_events(struct io *io, uint32_t events UNUSED)
{
	struct local_watcher *watcher = container_of(io, struct local_watcher, io);
	_Alignas(struct inotify_event) char bytes[4096];
	ssize_t len = read(watcher->fd, bytes, sizeof(bytes));

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (void *)(bytes + at);

		handle(watcher, event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
}

void local_watcher_add(struct local_watcher *watcher, struct watch *watch)
{
	struct member *member;
	struct err err;
	AUTO_FREE char *name = watch->query->kind == QUERY_LIST
				       ? xstrdup(LISTS)
				       : store_file_name(watch->query->path, &err);

	if (!name || watch->watching)
		return;
	member = watch->watching = NEW(struct member);
	member->watch = watch;
	member->group = map_get_str(&watcher->groups, name);
	if (!member->group) {
		member->group = NEW(struct group);
		member->group->name = xstrdup(name);
		map_put_str(&watcher->groups, name, member->group);
	}
	LIST_INSERT_HEAD(&member->group->members, member, in_group);
	if (watcher->wd < 0 && !timer_pending(&watcher->poll)) {
		arm(watcher);
		if (watcher->wd < 0)
			log_warn("cannot watch %s (%s), so it is polled every second",
				 watcher->store_dir, strerror(errno));
	}
	watch->poll_ms = watcher->wd < 0 ? POLL_INTERVAL : 0;
}

void local_watcher_remove(struct local_watcher *watcher, struct watch *watch)
{
	struct member *member = watch->watching;

	if (!member)
		return;
	if (member->is_due)
		TAILQ_REMOVE(&watcher->due, member, in_due);
	LIST_REMOVE(member, in_group);
	if (LIST_EMPTY(&member->group->members)) {
		map_remove_str(&watcher->groups, member->group->name);
		free(member->group->name);
		free(member->group);
	}
	free(member);
	watch->watching = NULL;
}
