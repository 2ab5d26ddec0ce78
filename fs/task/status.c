/* A task's entry in `leasefs status --json`, which is also its status.json. */
#include "fs/task/internal.h"

/* Enough to show who is behind; a reader can open a directory any number of times. */
#define MOST_PINS_SHOWN 32

static json_t *wall_time(msec_t at)
{
	char text[CLOCK_TEXT_SIZE];

	return at < NEVER ? json_string(clock_format_wall(clock_to_wall(at), text)) : json_null();
}

static json_t *boot_time(msec_t at)
{
	return at < NEVER ? json_integer(at - clock_namespace_offset()) : json_null();
}

/* The secret's own state is that of its newest lease, which the files may not hold. */
static enum secret_state use_state(const struct block *block, const struct use *use,
				   const struct secret_view *view)
{
	enum secret_state state = view->state;

	if (use_end(use) <= timer_now())
		state = SECRET_EXPIRED;
	else if (!use->seen && use->seen_missing && view->withdrawn)
		state = SECRET_MISSING;
	return block->withheld && state != SECRET_FRESH ? SECRET_WITHHELD : state;
}

/* It names the lease that the files hold, which for a moment is not the newest. */
static struct task_secret secret_of_use(const struct block *block, const struct use *use)
{
	struct secret_view view = secret_view(use->secret);
	const struct lease *lease = use->shown ? use->shown : view.lease;

	return (struct task_secret){
		.query = view.query,
		.state = use_state(block, use, &view),
		.lease_id = lease ? lease_view(lease).id : NULL,
		.error = view.error,
		.end = lease ? lease_view(lease).end : NEVER,
		.next_attempt = view.next_attempt,
		.poll_ms = view.poll_ms,
	};
}

/* Whether `query`, whose path resolved to `path`, is new to `listed`. */
static bool first_mention(struct map *listed, const struct query *query, const char *path)
{
	AUTO_QUERY struct query canonical = { 0 };

	query_init(&canonical, query->provider, query->kind, path ? path : query->path,
		   query->params);
	return !map_put_str(listed, canonical.key, listed);
}

size_t task_secrets(const struct task *task, struct task_secret **secrets)
{
	struct map listed = { 0 };
	size_t count = 0;

	*secrets = NULL;
	for (size_t i = 0; i < task->spec->block_count; i++) {
		const struct block *block = &task->blocks[i];

		for (size_t j = 0; j < block->use_count; j++) {
			struct secret_view view = secret_view(block->uses[j].secret);

			if (first_mention(&listed, view.query, view.path))
				*PUSH(*secrets, count) = secret_of_use(block, &block->uses[j]);
		}
	}
	for (size_t i = 0; i < task->spec->block_count; i++) {
		const struct block_spec *spec = task->blocks[i].spec;

		if (!task->blocks[i].wanted && !spec->is_template &&
		    first_mention(&listed, &spec->query, NULL))
			*PUSH(*secrets, count) = (struct task_secret){ .query = &spec->query,
								       .state = SECRET_PENDING,
								       .end = NEVER,
								       .next_attempt = NEVER };
	}
	map_clear(&listed, NULL);
	return count;
}

static json_t *secret_status(const struct task_secret *secret)
{
	return json_pack("{s:s, s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "provider",
			 provider_name(secret->query->provider), "path",
			 json_text(secret->query->path), "state", secret_state_name(secret->state),
			 "lease_id", json_text(secret->lease_id), "expires_at",
			 wall_time(secret->end), "error", json_text(secret->error),
			 "next_attempt_at", wall_time(secret->next_attempt), "poll_ms",
			 secret->poll_ms ? json_integer(secret->poll_ms) : json_null());
}

static json_t *secrets_status(const struct task *task)
{
	AUTO_FREE struct task_secret *secrets = NULL;
	size_t count = task_secrets(task, &secrets);
	json_t *status = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(status, secret_status(&secrets[i]));
	return status;
}

static json_t *files_status(const struct task *task)
{
	json_t *files = json_array();

	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block_view block = task_block(task, i);
		size_t count = block.output ? block.output->file_count : 0;

		for (size_t j = 0; j < count || j == 0; j++) {
			const char *path = count ? block.output->files[j].path : block.spec->name;

			json_array_append_new(
				files, json_pack("{s:o, s:s, s:o, s:b}", "path", json_text(path),
						 "state", secret_state_name(block.state), "error",
						 json_text(block.error), "lazy", block.spec->lazy));
		}
	}
	return files;
}

static json_t *generation_status(const struct generation *generation, bool is_current)
{
	msec_t end = NEVER, environment_end = NEVER;
	json_t *pins = json_array();

	for (size_t i = 0; i < generation->lease_count; i++) {
		msec_t lease_end = lease_view(generation->leases[i].lease).end;

		end = msec_min(end, lease_end);
		if (generation->leases[i].in_environment)
			environment_end = msec_min(environment_end, lease_end);
	}
	for (size_t i = 0; i < generation->pin_count && i < MOST_PINS_SHOWN && !is_current; i++)
		json_array_append_new(pins, json_integer(generation->pins[i].pid));
	return json_pack("{s:I, s:o, s:o, s:o}", "generation", (json_int_t)generation->number,
			 "pinned_by", pins, "ends_boot_ms", boot_time(end),
			 "environment_ends_boot_ms", boot_time(environment_end));
}

bool task_environment_behind(const struct task *task)
{
	const struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link)
		if (generation->pin_count &&
		    !digest_equal(&generation->environment, &task->current->environment))
			return true;
	return false;
}

json_t *task_status(const struct task *task)
{
	json_t *generations = json_array(), *status;
	const struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link)
		if (generation == task->current || generation->pin_count)
			json_array_append_new(
				generations,
				generation_status(generation, generation == task->current));
	status = json_pack("{s:o, s:o, s:s, s:b, s:I, s:I, s:b, s:o, s:o, s:o}", "name",
			   json_text(task->spec->name), "labels",
			   task->spec->labels ? json_incref(task->spec->labels) : json_object(),
			   "state", secret_state_name(task_state(task)), "ready", task_ready(task),
			   "generation", (json_int_t)task_generation(task), "startup_timeout_ms",
			   (json_int_t)task->spec->startup_timeout_ms, "environment_behind",
			   task_environment_behind(task), "secrets", secrets_status(task), "files",
			   files_status(task), "generations", generations);
	applied_status(task, status);
	return status;
}
