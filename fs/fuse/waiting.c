/*
 * Opens that wait for a first value. The OPEN waits, never the LOOKUP, which would lock the
 * directory. Once the file is in place it gets ESTALE, and the kernel walks the path once more.
 * Any request may wait for the restore, in the same kind of record.
 */
#include "backend/base/arena.h"
#include "backend/base/sysctl.h"
#include "fs/fuse/internal.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

/* A stored format. */
struct waiting_record {
	int64_t deadline;             /* 0 if it has none yet */
	struct fuse_in_header header; /* the rest of the request follows */
};

struct waiting_open {
	struct waiting_record *record;
	fuse_req_t req;
	struct taskdir *dir;
	struct timer timer;
	LIST_ENTRY(waiting_open) link;
};

static struct map postponed; /* by the big-endian number of the request, which is their order */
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

static struct waiting_record *remember(const struct fuse_in_header *request, msec_t deadline)
{
	const size_t start = offsetof(struct waiting_record, header);
	struct waiting_record *record = arena_alloc(ARENA_WAITING, start + request->len);

	record->deadline = deadline;
	memcpy((char *)record + start, request, request->len);
	arena_commit(record);
	return record;
}

void waiting_open(fuse_req_t req, struct taskdir *dir, struct node *placeholder)
{
	msec_t deadline = timer_now() + msec_min(task_spec(dir->task)->startup_timeout_ms,
						 sysctl_longest_fuse_wait(&(const char *){ NULL }));
	struct block_view block = taskdir_block(dir, placeholder);
	int error = fuse_req_interrupted(req) ? EINTR : end_of_wait(dir, placeholder);
	struct waiting_open *waiting;

	if (replaying && replaying->deadline)
		deadline = replaying->deadline;
	if (block.spec && !block.output)
		task_want(dir->task, block.spec->name, deadline);
	if (error) {
		reply(req, dir, placeholder, error);
		return;
	}
	waiting = NEW(struct waiting_open);
	*waiting = (struct waiting_open){ .record = remember(kernel_request(), deadline),
					  .req = req,
					  .dir = dir };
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

bool waiting_is_postponed(uint64_t request)
{
	return map_get(&postponed, &(uint64_t){ htobe64(request) }, sizeof(request));
}

void waiting_forget(uint64_t request)
{
	arena_free(map_remove(&postponed, &(uint64_t){ htobe64(request) }, sizeof(request)));
}

static void postpone(struct waiting_record *record)
{
	uint64_t key = htobe64(record->header.unique);

	if (waiting_is_postponed(record->header.unique))
		arena_free(record);
	else
		map_put(&postponed, &key, sizeof(key), record);
}

void waiting_load(void)
{
	size_t count;
	AUTO_FREE void **records = arena_survivors(ARENA_WAITING, &count);

	for (size_t i = 0; i < count; i++)
		postpone(records[i]);
}

void waiting_postpone(const struct fuse_in_header *request)
{
	postpone(remember(request, 0));
}

void waiting_replay(bool (*handle)(const struct fuse_in_header *request))
{
	AUTO_FREE void **records = map_values(&postponed);

	for (size_t i = 0; (replaying = records[i]); i++)
		if (handle(&replaying->header))
			waiting_forget(replaying->header.unique);
}
