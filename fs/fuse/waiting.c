/*
 * Opens that wait for a first value. The OPEN waits, never the LOOKUP, which would lock the
 * directory. Once the file is in place it gets ESTALE, and the kernel walks the path once more.
 */
#include "backend/base/arena.h"
#include "fs/fuse/internal.h"

#include <errno.h>
#include <string.h>

/* A stored format. */
struct waiting_record {
	int64_t deadline;
	struct fuse_in_header header;
	uint32_t open_flags[2];
};

struct waiting_open {
	struct waiting_record *record;
	fuse_req_t req;
	struct taskdir *dir;
	struct timer timer;
	LIST_ENTRY(waiting_open) link;
};

static struct map by_request;
static const struct waiting_record *replaying;

/* The errno that ends the wait, or 0. */
static int end_of_wait(const struct taskdir *dir, const struct node *placeholder)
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
static void answer(struct waiting_open *waiting, int error)
{
	struct fuse_in_header *request = &waiting->record->header;

	reply(waiting->req, waiting->dir, tree_node(request->nodeid), error);
	map_remove(&by_request, &request->unique, sizeof(request->unique));
	arena_free(waiting->record);
	timer_cancel(&waiting->timer);
	LIST_REMOVE(waiting, link);
	free(waiting);
}

static void on_deadline(struct timer *timer)
{
	struct waiting_open *waiting = container_of(timer, struct waiting_open, timer);

	answer(waiting, ETIMEDOUT);
}

static void on_interrupt(fuse_req_t req UNUSED, void *waiting)
{
	answer(waiting, EINTR);
}

static struct waiting_record *remember(msec_t deadline)
{
	struct waiting_record *record = arena_alloc(ARENA_WAITING_OPEN, sizeof(*record));

	record->deadline = deadline;
	record->header = *kernel_request();
	record->header.len = sizeof(record->header) + sizeof(record->open_flags);
	arena_commit(record);
	return record;
}

void waiting_open(fuse_req_t req, struct taskdir *dir, struct node *placeholder)
{
	msec_t deadline = timer_now() + task_spec(dir->task)->startup_timeout_ms;
	struct block_view block = taskdir_block(dir, placeholder);
	int error = fuse_req_interrupted(req) ? EINTR : end_of_wait(dir, placeholder);
	struct waiting_open *waiting;

	if (replaying)
		deadline = replaying->deadline;
	if (block.spec && !block.output)
		task_want(dir->task, block.spec->name, deadline);
	if (error) {
		reply(req, dir, placeholder, error);
		return;
	}
	waiting = NEW(struct waiting_open);
	*waiting = (struct waiting_open){ .record = remember(deadline), .req = req, .dir = dir };
	map_put(&by_request, &waiting->record->header.unique, sizeof(uint64_t), waiting);
	LIST_INSERT_HEAD(&dir->waiting, waiting, link);
	timer_set(&waiting->timer, deadline, on_deadline);
	fuse_req_interrupt_func(req, on_interrupt, waiting);
}

void waiting_review(struct taskdir *dir)
{
	for (struct waiting_open *waiting = LIST_FIRST(&dir->waiting), *next; waiting;
	     waiting = next) {
		int error = end_of_wait(dir, tree_node(waiting->record->header.nodeid));

		next = LIST_NEXT(waiting, link);
		if (error)
			answer(waiting, error);
	}
}

bool waiting_has(uint64_t request)
{
	return map_get(&by_request, &request, sizeof(request));
}

void waiting_replay_all(void)
{
	AUTO_FREE struct waiting_record **records = NULL;
	size_t count = 0;

	for (struct waiting_record *record = NULL;
	     (record = arena_next(ARENA_WAITING_OPEN, record));)
		*PUSH(records, count) = record;
	for (size_t i = 0; i < count; i++) {
		replaying = records[i];
		if (!waiting_has(replaying->header.unique))
			kernel_replay(&replaying->header);
		arena_free(records[i]);
	}
	replaying = NULL;
}
