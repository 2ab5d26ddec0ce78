/* The part of a rendering that runs off the loop: a snapshot of secrets in, outputs out. */
#pragma once

#include "backend/base/job.h"
#include "backend/base/map.h"
#include "fs/task/task.h"

struct input {
	struct query query;
	struct lease *lease; /* of `value`; the job only clears it, if it did without the value */
	json_t *value;
	size_t value_weight;
	bool is_news; /* the block has not been rendered with this value */
	bool missing, asked;
};

struct block_job {
	const struct block_spec *spec;
	struct output *previous;
	size_t file_bytes, variable_bytes; /* of what the block has now */
	struct input **inputs;             /* those of the block's uses first, in their order */
	size_t input_count, known_count;
	struct map inputs_by_key;

	struct output *output;
	char *error;
	bool may_change; /* or mend, when no secret does */
	bool over_budget, renderer_failed;
	struct render_job *whole;
};

struct render_job {
	struct job job;
	struct task_spec *spec;
	const struct task_host *host;
	struct task_rendering rendering;
	struct digest salt;
	struct block_job *blocks;
	size_t block_count, rendered_count;
	size_t file_bytes, variable_bytes; /* of the whole task */
	size_t room;                       /* left of its budget */
	struct map weighed;                /* the values that were taken from `room` */
	bool was_slow;
};

/* Renders as many of the blocks as it has time for. */
void render_job_run(struct job *job);

struct input *block_job_add_input(struct block_job *job, const struct query *query);
void block_job_free(struct block_job *job);
