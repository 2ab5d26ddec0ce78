#include "mount/notify/dirwatch.h"

#include "backend/base/file.h"
#include "mount/notify/job_thread.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define POLL_MS 250
#define FIRST_RETRY_MS 10
#define LAST_RETRY_MS 500
#define SLOW_MS 250
/* Longer than the keeper takes to replace a worker that hangs, which is only a pause. */
#define SILENCE_MS (12 * SECOND)

static struct dirwatch *watched;

static void start_look(struct dirwatch *dir);

static void on_timer(struct timer *timer)
{
	start_look(container_of(timer, struct dirwatch, timer));
}

static void on_mounts(struct io *io, uint32_t events UNUSED)
{
	start_look(container_of(io, struct dirwatch, mounts));
}

/* Returns whether it calls for a look. */
static bool take_event(struct dirwatch *dir, const struct inotify_event *event)
{
	if (event->mask & IN_IGNORED) {
		/* Giving up a watch is an event too: on a dead mount, each look would cause the
		 * next. */
		if (event->wd != dir->inotify_watch)
			return false;
		dir->inotify_watch = -1;
	}
	return !event->len || streq(event->name, "current") || streq(event->name, "status.json");
}

static void on_inotify(struct io *io, uint32_t events UNUSED)
{
	struct dirwatch *dir = container_of(io, struct dirwatch, inotify);
	_Alignas(struct inotify_event) char queue[4096];
	bool matters = false;

	for (ssize_t got; (got = read(io->fd, queue, sizeof(queue))) > 0;) {
		for (const char *at = queue; at < queue + got;) {
			const struct inotify_event *event = (const void *)at;

			matters |= take_event(dir, event);
			at += sizeof(*event) + event->len;
		}
	}
	if (matters)
		start_look(dir);
}

/* A descriptor would keep an unmounted filesystem alive. */
static void let_go(struct dirwatch *dir)
{
	if (dir->inotify_watch >= 0)
		inotify_rm_watch(dir->inotify.fd, dir->inotify_watch);
	dir->inotify_watch = -1;
	dir->identity.inode = 0;
	fd_close(&dir->control);
	pinned_release_all();
	pinned_set(&dir->candidate, NULL);
	look_blank_report(&dir->report);
}

static void take_answers(struct dirwatch *dir, const struct look *look)
{
	const char *offered = json_get_str(dir->status, "candidate");

	dir->id = look->id;
	dir->heard =
		dirwatch_answers(dir) && !memcmp(&look->report, &dir->report, sizeof(dir->report));
	if (!dir->candidate || !streq(offered, dir->candidate->name))
		pinned_set(&dir->candidate, look->candidate);
	if (dir->id && (!dirwatch_answers(dir) || (offered && !dir->candidate)))
		dirwatch_look_by(dir, timer_now() + POLL_MS);
}

static void take_findings(struct dirwatch *dir, struct look *look)
{
	if (look->control >= 0) {
		let_go(dir);
		dir->control = fd_take(&look->control);
		dir->identity = look->identity;
	}
	if (look->watch >= 0)
		dir->inotify_watch = look->watch;
	for (size_t i = 0; i < look->recovered_count; i++)
		pinned_recover(look->recovered[i]);
	if (look->current)
		pinned_set(&dir->latest, pinned_adopt(look->current));
	if (look->status) {
		json_decref(dir->status);
		dir->status = json_incref(look->status);
		pinned_update_all(dir->status, look->has_current);
		take_answers(dir, look);
	}
}

static void take_result(struct dirwatch *dir, const struct look *look)
{
	msec_t now = timer_now(), pause_ms = NEVER;

	dir->lost_since = look->result == LOOK_READ ? NEVER : msec_min(dir->lost_since, now);
	dir->away_since = look->result == LOOK_AWAY ? msec_min(dir->away_since, now) : NEVER;
	dir->refused = look->result == LOOK_REFUSED;
	dir->trouble = look->trouble;
	if (look->result == LOOK_GONE || look->result == LOOK_AWAY)
		let_go(dir);
	if (look->result != LOOK_READ)
		pause_ms = msec_min(FIRST_RETRY_MS + (now - dir->lost_since) / 4, LAST_RETRY_MS);
	else if (dir->inotify_watch < 0)
		pause_ms = POLL_MS;
	else if (!dir->mounts.ready)
		pause_ms = SECOND;
	if (pause_ms < NEVER)
		dirwatch_look_by(dir, now + pause_ms);
}

static void on_looked(struct job *job UNUSED)
{
	struct dirwatch *dir = watched;

	timer_cancel(&dir->silence);
	dir->looking_since = NEVER;
	dir->outdated = dir->asked_again;
	take_findings(dir, dir->look);
	take_result(dir, dir->look);
	look_free(dir->look);
	dir->look = NULL;
	if (dir->look_again)
		start_look(dir);
	dir->changed(dir);
}

static void blame_silence(struct dirwatch *dir)
{
	err_set(&dir->trouble, "%s: the mount does not answer", dir->path);
}

static void on_silence(struct timer *timer)
{
	struct dirwatch *dir = container_of(timer, struct dirwatch, silence);

	blame_silence(dir);
	dir->lost_since = msec_min(dir->lost_since, timer_now());
	dir->changed(dir);
}

static void start_look(struct dirwatch *dir)
{
	int fd;

	timer_cancel(&dir->timer);
	dir->look_again = dir->look != NULL;
	if (dir->look_again)
		return;
	if (!dir->inotify.ready && (fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0)
		loop_watch(&dir->inotify, fd, EPOLLIN, on_inotify);
	dir->look = NEW(struct look);
	*dir->look = (struct look){
		.job = { .run = look_take, .done = on_looked },
		.path = xstrdup(dir->path),
		.identity = dir->identity,
		.latest = dir->latest && dir->latest->fd >= 0 ? dir->latest->inode : 0,
		.lost = pinned_names(),
		.inotify = dir->inotify.fd,
		.watch = dir->inotify_watch,
		.line = fcntl(dir->calls >= 0 ? dir->calls : dir->control, F_DUPFD_CLOEXEC, 0),
		.calls = dir->calls >= 0,
		.report = dir->report,
		.known_candidate = xstrdup(dir->candidate ? dir->candidate->name : NULL),
		.control = -1,
	};
	pinned_numbers(dir->pins);
	memcpy(dir->look->pins, dir->pins, sizeof(dir->pins));
	dir->asked_again = false;
	dir->looking_since = timer_now();
	timer_set(&dir->silence, timer_now() + SILENCE_MS, on_silence);
	job_thread_start(&dir->look->job);
}

void dirwatch_look(struct dirwatch *dir)
{
	dir->outdated = dir->asked_again = true;
	start_look(dir);
}

void dirwatch_look_by(struct dirwatch *dir, msec_t at)
{
	timer_set_by(&dir->timer, at, on_timer);
}

/* A mount sees for itself what is open. */
static bool has_untold_pins(const struct dirwatch *dir)
{
	uint64_t pins[LIMIT_PINNED_GENERATIONS];

	pinned_numbers(pins);
	return dir->calls >= 0 && memcmp(pins, dir->pins, sizeof(pins)) != 0;
}

void dirwatch_report(struct dirwatch *dir, const struct report *report)
{
	if (!memcmp(report, &dir->report, sizeof(*report))) {
		if (has_untold_pins(dir))
			start_look(dir);
		return;
	}
	dir->report = *report;
	dir->heard = false;
	if (!*report->key)
		fd_close(&dir->control);
	if (dir->control >= 0)
		start_look(dir);
}

const json_t *dirwatch_answers(const struct dirwatch *dir)
{
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(dir->status, "notifiers"), index, entry)
		if (dir->id && json_get_int(entry, "id", 0) == dir->id)
			return entry;
	return NULL;
}

void dirwatch_open(struct dirwatch *dir, const char *path, int calls, const struct report *report,
		   void (*changed)(struct dirwatch *))
{
	int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);

	watched = dir;
	*dir = (struct dirwatch){
		.path = path,
		.calls = calls,
		.report = *report,
		.changed = changed,
		.lost_since = NEVER,
		.away_since = NEVER,
		.looking_since = NEVER,
		.control = -1,
		.inotify_watch = -1,
		.inotify.fd = -1,
		.mounts.fd = -1,
	};
	if (mounts >= 0)
		loop_watch(&dir->mounts, mounts, EPOLLPRI, on_mounts);
	dirwatch_look(dir);
}

void dirwatch_close(struct dirwatch *dir)
{
	let_go(dir);
	timer_cancel(&dir->timer);
	timer_cancel(&dir->silence);
	loop_unwatch(&dir->inotify);
	loop_unwatch(&dir->mounts);
	fd_close(&dir->inotify.fd);
	fd_close(&dir->mounts.fd);
	pinned_set(&dir->latest, NULL);
	json_decref(dir->status);
}

const char *dirwatch_name(const struct dirwatch *dir)
{
	const char *name = json_get_str(dir->status, "name");

	return name ? name : dir->path;
}

bool dirwatch_readable(const struct dirwatch *dir)
{
	return dir->lost_since == NEVER && !dir->outdated && dir->latest && dir->latest->fd >= 0;
}

bool dirwatch_ready(const struct dirwatch *dir)
{
	return dirwatch_readable(dir) && json_get_bool(dir->status, "ready");
}

const char *dirwatch_trouble(struct dirwatch *dir)
{
	if (dir->looking_since <= timer_now() - SLOW_MS)
		blame_silence(dir);
	else if (dir->lost_since == NEVER)
		return NULL;
	return dir->trouble.text;
}
