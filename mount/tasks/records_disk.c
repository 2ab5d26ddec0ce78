/* Copies records to and from the sealed files, a batch at a time. */
#include "backend/base/arena.h"
#include "backend/base/job.h"
#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "mount/ipc/launch.h"
#include "mount/tasks/history.h"
#include "mount/tasks/records_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define ENVELOPE_FORMAT 1
/* Between batches that nobody waits for. */
#define BATCH_GAP 100
/* A burst, such as a large task's first values, is written once it pauses, or after this long. */
#define BURST_RECORDS 16
#define BURST_DELAY (3 * SECOND)
#define RETRY_DELAY (2 * SECOND)
/* A new lease is published after this long even if the disk has not answered. */
#define SYNC_PATIENCE (2 * SECOND)

struct batch {
	struct job job;
	struct state_change *changes;
	uint64_t *tickets;
	size_t count;
	uint64_t covers; /* every ticket up to this */
	msec_t started_at;
	int result;
	struct err err;
};

static struct state *state;
static void (*on_settled)(uint64_t ticket);
static struct map unwritten; /* of names */
static struct batch *in_flight;
static struct timer write_timer, settle_timer;
static uint64_t wanted, written, settled;
static msec_t next_batch_at, unwritten_since;
static bool failing;

static void start_batch(struct timer *timer);

static void schedule(void)
{
	msec_t at = wanted > written ? timer_now() : next_batch_at;

	if (!in_flight && unwritten.count)
		timer_set(&write_timer, at, start_batch);
}

void records_queue(struct entry *entry)
{
	if (!unwritten.count)
		unwritten_since = timer_now();
	if (unwritten.count >= BURST_RECORDS)
		next_batch_at = msec_max(next_batch_at, msec_min(timer_now() + 3 * BATCH_GAP,
								 unwritten_since + BURST_DELAY));
	if (state)
		free(map_put_str(&unwritten, entry->text, xstrdup(entry->text)));
	else if (entry->removed)
		records_forget(entry);
	schedule();
}

static void settle(uint64_t ticket)
{
	if (ticket <= settled)
		return;
	settled = ticket;
	on_settled(ticket);
}

static void on_patience_out(struct timer *timer UNUSED)
{
	if (in_flight && !failing) {
		log_warn("the disk is slow; new leases are in use before they are stored");
		failing = true;
	}
	settle(wanted);
}

void records_sync(struct records *records UNUSED, uint64_t ticket)
{
	msec_t give_up_at = (in_flight ? in_flight->started_at : timer_now()) + SYNC_PATIENCE;

	wanted = ticket > wanted ? ticket : wanted;
	if (!state || ticket <= written || (!in_flight && !unwritten.count))
		timer_set(&settle_timer, timer_now(), on_patience_out);
	else if (!timer_pending(&settle_timer))
		timer_set(&settle_timer, give_up_at, on_patience_out);
	schedule();
}

static void write_batch(struct job *job)
{
	struct batch *batch = container_of(job, struct batch, job);

	batch->result = state_write(state, batch->changes, batch->count, &batch->err);
}

static void note_written(struct state_change *change, uint64_t ticket)
{
	struct entry *entry = records_entry(change->name);

	if (entry && entry->ticket == ticket) {
		if (change->failed)
			records_queue(entry);
		else if (entry->removed)
			records_forget(entry);
		else
			entry->unwritten = false;
	}
	free(change->name);
	buf_free(&change->data);
}

static void finish_batch(struct job *job)
{
	struct batch *batch = container_of(job, struct batch, job);

	if (batch->result < 0 && !failing)
		log_warn("cannot store lease state: %s; leases stay in use, and storing is retried",
			 batch->err.text);
	if (batch->result == 0 && failing)
		log_info("lease state is stored again");
	failing = batch->result < 0;
	for (size_t i = 0; i < batch->count; i++)
		note_written(&batch->changes[i], batch->tickets[i]);
	written = batch->covers;
	next_batch_at = timer_now() + (failing ? RETRY_DELAY : BATCH_GAP);
	in_flight = NULL;
	free(batch->changes);
	free(batch->tickets);
	free(batch);
	timer_set(&settle_timer, wanted > written ? timer_now() + SYNC_PATIENCE : NEVER,
		  on_patience_out);
	schedule();
	settle(written);
}

/* The envelope says which clock the record's times are on. */
static void add_change(struct batch *batch, const struct entry *entry)
{
	struct state_change *change = &batch->changes[batch->count];
	AUTO_FREE char *head = NULL;

	batch->tickets[batch->count++] = entry->ticket;
	change->name = xstrdup(entry->text);
	change->remove = entry->removed;
	if (entry->removed)
		return;
	head = xasprintf("{\"format\":%d,\"boot\":\"%s\",\"boot_ms\":%" PRId64
			 ",\"wall_ms\":%" PRId64 ",\"record\":",
			 ENVELOPE_FORMAT, clock_boot_id(), clock_now(), clock_wall());
	/* Exactly: the heap keeps the size of the largest batch, since it is locked. */
	buf_reserve(&change->data, strlen(head) + entry->len + 1);
	buf_add_str(&change->data, head);
	buf_add(&change->data, records_entry_json(entry), entry->len);
	buf_add_char(&change->data, '}');
}

/* A blob's file stays until the files that named it have been replaced. */
static bool must_wait(const struct entry *entry)
{
	return entry->removed && records_is_blob(entry) && (failing || entry->ticket > written);
}

static void start_batch(struct timer *timer UNUSED)
{
	AUTO_FREE char **names = (char **)map_values(&unwritten);
	struct batch *batch = NEW(struct batch);

	batch->job = (struct job){ .run = write_batch, .done = finish_batch };
	batch->changes = xcalloc(unwritten.count, sizeof(*batch->changes));
	batch->tickets = xcalloc(unwritten.count, sizeof(*batch->tickets));
	batch->covers = arena_serial();
	batch->started_at = timer_now();
	for (size_t i = 0; names[i]; i++) {
		const struct entry *entry = records_entry(names[i]);

		if (entry && must_wait(entry))
			continue;
		if (entry)
			add_change(batch, entry);
		free(map_remove_str(&unwritten, names[i]));
	}
	unwritten_since = timer_now();
	in_flight = batch;
	job_submit(JOB_WRITE, &batch->job);
}

uint64_t records_sync_all(void)
{
	records_sync(records_interface(), arena_serial());
	return wanted;
}

uint64_t records_settled(void)
{
	return settled;
}

bool records_flush(void)
{
	static uint64_t first_asked;

	if (!first_asked)
		first_asked = arena_serial();
	if (in_flight || !unwritten.count)
		return !in_flight;
	if (failing && written > first_asked)
		return true;
	records_sync_all();
	return false;
}

bool records_take_in(const char *name, const struct buf *sealed_content)
{
	struct err err;
	AUTO_JSON json_t *envelope = json_parse(buf_str(sealed_content), sealed_content->len, &err);
	const json_t *record = json_object_get(envelope, "record");
	struct entry like = { .cold = true };

	if (json_get_int(envelope, "format", 0) != ENVELOPE_FORMAT || !json_is_object(record))
		return false;
	/* Across a reboot only the wall clock can say how much time has passed. */
	if (!streq(json_get_str(envelope, "boot"), clock_boot_id()))
		like.shift = json_get_int(envelope, "wall_ms", 0) -
			     json_get_int(envelope, "boot_ms", 0) - (clock_wall() - clock_now());
	records_store(name, record, &like);
	return true;
}

static void on_found(void *refusal, const char *name, const struct buf *data)
{
	if (!records_take_in(name, data))
		err_code(refusal, EPROTONOSUPPORT,
			 "lease state %s has a newer format than this leasefs knows", name);
}

int records_start(struct state *opened, void (*settled_hook)(uint64_t ticket), struct err *err)
{
	struct err refusal = { 0 };

	state = opened;
	on_settled = settled_hook;
	if (state && !history_get()->disk_was_read &&
	    state_load(state, on_found, &refusal, err) < 0)
		return -1;
	if (refusal.code)
		return err_set(err, "%s", refusal.text);
	history_get()->disk_was_read = true;
	for (struct entry *entry = NULL; (entry = arena_next(ARENA_RECORD, entry));)
		if (entry->unwritten)
			records_queue(entry);
	records_load_blobs();
	return 0;
}
