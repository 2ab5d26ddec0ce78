/*
 * Opens that wait for a first value. The OPEN is held, never the LOOKUP, which would lock the
 * directory. Once the file is in place it gets ESTALE, and the kernel walks the path once more.
 */
#include "backend/base/arena.h"
#include "fs/fuse/internal.h"

#include <errno.h>
#include <string.h>

/* A stored format. */
struct held_record {
	int64_t deadline;
	struct fuse_in_header header;
	uint32_t open_flags[2];
};

struct held_open {
	struct held_record *record;
	fuse_req_t req;
	struct taskdir *dir;
	struct timer timer;
	LIST_ENTRY(held_open) link;
};

static struct map by_request;
static const struct held_record *replaying;

/* The errno that ends the wait, or 0. */
static int verdict(const struct taskdir *dir, const struct node *placeholder)
{
	struct block_view block;

	if (!dir->task)
		return ENOENT;
	if (!placeholder || placeholder->record->place != NODE_LINKED)
		return ESTALE;
	block = taskdir_block(dir, placeholder);
	if (block.output)
		return block.absent ? ENOKEY : 0;
	switch (block.state) {
	case SECRET_MISSING:
		return ENOKEY;
	case SECRET_DENIED:
		return EKEYREJECTED;
	case SECRET_FAILED:
		return EBADMSG;
	default:
		return 0;
	}
}

static void reply(fuse_req_t req, const struct taskdir *dir, const struct node *placeholder,
		  int error)
{
	if (error == ESTALE || !placeholder)
		fuse_reply_err(req, error);
	else
		report_open(req, dir, placeholder, error);
}

/* The reply goes first: answering twice is harmless, and never answering hangs the reader. */
static void answer(struct held_open *held, int error)
{
	struct fuse_in_header *request = &held->record->header;

	reply(held->req, held->dir, tree_node(request->nodeid), error);
	map_remove(&by_request, &request->unique, sizeof(request->unique));
	arena_free(held->record);
	timer_cancel(&held->timer);
	LIST_REMOVE(held, link);
	free(held);
}

static void on_deadline(struct timer *timer)
{
	struct held_open *held = container_of(timer, struct held_open, timer);

	answer(held, ETIMEDOUT);
}

static void on_interrupt(fuse_req_t req UNUSED, void *held)
{
	answer(held, EINTR);
}

static struct held_record *remember(msec_t deadline)
{
	struct held_record *record = arena_alloc(ARENA_HELD_OPEN, sizeof(*record));

	record->deadline = deadline;
	record->header = *session_request();
	record->header.len = sizeof(record->header) + sizeof(record->open_flags);
	arena_commit(record);
	return record;
}

void held_open(fuse_req_t req, struct taskdir *dir, struct node *placeholder)
{
	msec_t deadline = timer_now() + task_spec(dir->task)->startup_timeout_ms;
	struct block_view block = taskdir_block(dir, placeholder);
	int error = fuse_req_interrupted(req) ? EINTR : verdict(dir, placeholder);
	struct held_open *held;

	if (replaying)
		deadline = replaying->deadline;
	if (block.spec && !block.output)
		task_want(dir->task, block.spec->name, deadline);
	if (error) {
		reply(req, dir, placeholder, error);
		return;
	}
	held = NEW(struct held_open);
	*held = (struct held_open){ .record = remember(deadline), .req = req, .dir = dir };
	map_put(&by_request, &held->record->header.unique, sizeof(uint64_t), held);
	LIST_INSERT_HEAD(&dir->held, held, link);
	timer_set(&held->timer, deadline, on_deadline);
	fuse_req_interrupt_func(req, on_interrupt, held);
}

void held_review(struct taskdir *dir)
{
	for (struct held_open *held = LIST_FIRST(&dir->held), *next; held; held = next) {
		int error = verdict(dir, tree_node(held->record->header.nodeid));

		next = LIST_NEXT(held, link);
		if (error)
			answer(held, error);
	}
}

bool held_is_waiting(uint64_t request)
{
	return map_get(&by_request, &request, sizeof(request));
}

void held_replay_all(void)
{
	AUTO_FREE struct held_record **records = NULL;
	size_t count = 0;

	for (struct held_record *record = NULL; (record = arena_next(ARENA_HELD_OPEN, record));)
		*PUSH(records, count) = record;
	for (size_t i = 0; i < count; i++) {
		replaying = records[i];
		if (!held_is_waiting(replaying->header.unique))
			session_replay(&replaying->header);
		arena_free(records[i]);
	}
	replaying = NULL;
}
