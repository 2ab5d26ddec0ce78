/* A task's record: its generation, its rendered bytes and the leases behind them. */
#include "fs/task/internal.h"

#include <string.h>

#define RECORD_FORMAT 1

char *task_record_name(const char *id)
{
	return xasprintf(TASK_RECORD_PREFIX "%s", digest_bytes(NULL, id, strlen(id)).hex);
}

static json_t *serial_of(const struct lease *lease)
{
	return lease ? json_integer((json_int_t)lease_view(lease).serial) : NULL;
}

static json_t *unless_zero(int64_t number)
{
	return number ? json_integer(number) : NULL;
}

static json_t *readers_to_json(const struct readers *readers)
{
	return json_pack("[I, I, i, I, I, i]", (json_int_t)readers->uid, (json_int_t)readers->gid,
			 (int)readers->mode, (json_int_t)readers->directory_uid,
			 (json_int_t)readers->directory_gid, (int)readers->directory_mode);
}

static struct readers readers_from_json(const json_t *json)
{
	unsigned at[6];

	for (size_t i = 0; i < ARRAY_LEN(at); i++)
		at[i] = (unsigned)json_integer_value(json_array_get(json, i));
	return (struct readers){ .uid = at[0],
				 .gid = at[1],
				 .mode = at[2],
				 .directory_uid = at[3],
				 .directory_gid = at[4],
				 .directory_mode = at[5] };
}

/* An inherited output is stored as that of no spec. */
static json_t *block_to_json(const struct task *task, const struct block *block)
{
	json_t *uses = json_array(), *json;

	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];

		if (use->in_output)
			json_array_append_new(
				uses,
				json_pack("{s:o, s:o*, s:o*, s:o*}", "query",
					  query_to_json(secret_view(use->secret).query), "lease",
					  serial_of(use->shown), "ends",
					  use_end(use) < NEVER ? json_true() : NULL, "forgotten",
					  !use->shown && !use->shown_missing ? json_true() : NULL));
	}
	json = json_pack("{s:s, s:o*, s:o, s:o, s:o*, s:o*, s:o*}", "spec",
			 block->inherited ? "" : digest_json(&task->salt, block->spec->json).hex,
			 "output", block->output ? output_to_json(block->output) : NULL, "uses",
			 uses, "readers", readers_to_json(&block->readers), "since",
			 unless_zero((int64_t)block->since), "taken_over_at",
			 unless_zero(block->taken_over_at), "earlier",
			 block->earlier ? block_to_json(task, block->earlier) : NULL);
	record_add_block_change(task, block, json);
	return json;
}

static json_t *generation_to_json(const struct generation *generation)
{
	json_t *leases = json_array();

	for (size_t i = 0; i < generation->lease_count; i++)
		json_array_append_new(leases,
				      json_pack("{s:o, s:b}", "lease",
						serial_of(generation->leases[i].lease), "env",
						generation->leases[i].in_environment));
	return json_pack("{s:I, s:s, s:o}", "number", (json_int_t)generation->number, "environment",
			 generation->environment.hex, "leases", leases);
}

void record_save(struct task *task)
{
	AUTO_FREE char *name = task_record_name(task->id);
	json_t *blocks = json_object(), *generations = json_array(), *logins = json_object();
	const struct generation *generation;
	AUTO_JSON json_t *record = NULL;

	for (size_t i = 0; i < task->spec->block_count; i++)
		if (task->blocks[i].output || task->blocks[i].since)
			json_object_set_new_nocheck(
				blocks, task->blocks[i].spec->name,
				json_written(block_to_json(task, &task->blocks[i])));
	TAILQ_FOREACH(generation, &task->generations, link)
		if (generation == task->current || generation->pin_count || generation->kept ||
		    (generation->holding && generation->lease_count))
			json_array_append_new(generations, generation_to_json(generation));
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		json_object_set_new(logins, provider_name(kind),
				    json_string(task->logins[kind].hex));
	record = json_pack("{s:i, s:s, s:s, s:o, s:o, s:b, s:o, s:o*}", "format", RECORD_FORMAT,
			   "salt", task->salt.hex, "layout", task->layout.hex, "blocks", blocks,
			   "generations", generations, "set_aside", task->set_aside, "logins",
			   logins, "environment_since",
			   unless_zero((int64_t)task->environment_since));
	record_add_notifiers(task, record);
	task->host->records->put(task->host->records, name, record);
	task->unsaved = false;
	task->saved_at = timer_now();
}

static struct lease *find_lease(const struct task *task, const json_t *reference)
{
	int64_t serial = json_get_int(reference, "lease", -1);

	return serial < 0 ? NULL : owner_find_lease(task->owner, (uint64_t)serial);
}

/* Returns false if a secret that had a value has none under the present server and login. */
static bool restore_uses(struct task *task, struct block *block, const json_t *uses)
{
	const json_t *stored;
	bool bound = true;
	size_t index;

	json_array_foreach(uses, index, stored) {
		AUTO_QUERY struct query query = { 0 };
		struct use *use = NULL;

		if (query_from_json(&query, json_object_get(stored, "query")))
			use = block_use(task, block, &query);
		if (!use)
			return false;
		use->asked = use->in_output = true;
		lease_assign(&use->shown, find_lease(task, stored));
		use->shown_missing =
			!json_object_get(stored, "lease") && !json_get_bool(stored, "forgotten");
		use->ended_by = !use->shown && json_get_bool(stored, "ends") ? timer_now() : 0;
		bound &= !json_object_get(stored, "lease") || secret_view(use->secret).lease;
	}
	return bound;
}

/* A file cannot be shown where the block is now a directory, nor the reverse. */
static bool fits(const struct output *output, const struct block_spec *spec)
{
	return (spec->is_written && !output->file_count) ||
	       spec->is_file == (output_find(output, spec->name) != NULL);
}

/*
 * After a cold start, bytes are shown again only if the same block and secrets would make them, or
 * if they stand in for what that block makes and was not accepted. A successor worker keeps them
 * regardless: readers have them already.
 */
static void restore_output(struct task *task, struct block *block, const json_t *stored, bool cold)
{
	struct digest spec = digest_json(&task->salt, block->spec->json);
	bool same_spec = streq(spec.hex, json_get_str(stored, "spec"));
	const json_t *readers = json_object_get(stored, "readers");

	block->since = (uint64_t)json_get_int(stored, "since", 0);
	if (!json_object_get(stored, "output"))
		return;
	block->wanted = true;
	if (cold && !same_spec && !streq(spec.hex, json_get_str(stored, "stands_in_for")))
		return;
	block->output = output_from_json(json_object_get(stored, "output"), &task->salt);
	block->readers = readers_from_json(readers);
	block->taken_over_at = readers ? json_get_int(stored, "taken_over_at", 0) : clock_wall();
	block->frozen = block->spec->once && same_spec;
	block->inherited = !same_spec;
	if (!block->output || !fits(block->output, block->spec) ||
	    (!restore_uses(task, block, json_object_get(stored, "uses")) && cold))
		block_drop_output(block);
}

static void restore_block(struct task *task, struct block *block, const json_t *stored, bool cold)
{
	const json_t *earlier = json_object_get(stored, "earlier");

	restore_output(task, block, stored, cold);
	record_restore_block_change(task, block, stored);
	if (!earlier || cold || !block->output)
		return;
	block->earlier = NEW(struct block);
	block->earlier->spec = block->spec;
	restore_block(task, block->earlier, earlier, cold);
	if (!block->earlier->output)
		block_drop_earlier(block);
}

static void restore_generation(struct task *task, const json_t *stored)
{
	int64_t number = json_get_int(stored, "number", 0);
	const json_t *reference;
	size_t index;

	if (number <= (int64_t)task_generation(task))
		return;
	task->current = generation_add(task, (uint64_t)number);
	task->current->environment = digest_parse(json_get_str(stored, "environment"));
	json_array_foreach(json_object_get(stored, "leases"), index, reference) {
		struct lease *lease = find_lease(task, reference);

		if (lease)
			generation_add_lease(task->current, lease, json_get_bool(reference, "env"));
	}
}

void record_restore(struct task *task, const struct stored_record *stored)
{
	const json_t *record = stored->json, *blocks = json_object_get(record, "blocks");
	const json_t *generations = json_object_get(record, "generations");
	size_t count = json_array_size(generations);

	if (json_get_int(record, "format", 0) != RECORD_FORMAT || !json_get_str(record, "salt"))
		return;
	task->salt = digest_parse(json_get_str(record, "salt"));
	task->layout = digest_parse(json_get_str(record, "layout"));
	task->set_aside = !stored->cold && json_get_bool(record, "set_aside");
	task->environment_since = (uint64_t)json_get_int(record, "environment_since", 0);
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		task->logins[kind] = digest_parse(
			json_get_str(json_object_get(record, "logins"), provider_name(kind)));
	for (size_t i = stored->cold && count ? count - 1 : 0; i < count; i++)
		restore_generation(task, json_array_get(generations, i));
	for (size_t i = 0; i < task->spec->block_count; i++)
		restore_block(task, &task->blocks[i],
			      json_object_get(blocks, task->blocks[i].spec->name), stored->cold);
	record_restore_notifiers(task, record, stored->cold);
	task->resuming = task->current != NULL;
	task->shown_complete = !stored->cold && blocks_are_complete(task);
}
