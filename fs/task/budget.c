/* One budget for all that a sandbox makes the daemon keep, and one for all of a uid's sandboxes. */
#include "backend/base/limits.h"
#include "fs/task/internal.h"
#include "fs/task/weight.h"

/* Nomad's tasks share a uid, so a small one never goes without because of its neighbours. */
#define ASSURED MIB

struct account {
	uid_t uid;
	size_t tasks, weight;
};

static struct map accounts;
static size_t most_per_user = SIZE_MAX;

void task_set_budget_per_user(size_t bytes)
{
	most_per_user = bytes;
}

void task_set_shown_weight(struct task *task, size_t bytes)
{
	task->shown_weight = bytes;
}

void budget_open(struct task *task)
{
	uid_t uid = task->spec->uid;

	if (!task->spec->sandboxed)
		return;
	task->account = map_get(&accounts, &uid, sizeof(uid));
	if (!task->account) {
		task->account = NEW(struct account);
		task->account->uid = uid;
		map_put(&accounts, &uid, sizeof(uid), task->account);
	}
	task->account->tasks++;
}

void budget_close(struct task *task)
{
	struct account *account = task->account;

	if (!account)
		return;
	account->weight -= task->weight;
	if (--account->tasks == 0)
		free(map_remove(&accounts, &account->uid, sizeof(account->uid)));
}

static size_t weight_of_block(const struct block *block, struct map *counted)
{
	size_t weight = weight_of_output(block->output) + weight_of_output(block->draft);

	if (block->rejection && block->rejection->output != block->draft)
		weight += weight_of_output(block->rejection->output);
	if (block->earlier)
		weight += weight_of_block(block->earlier, counted);
	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];
		const struct query *query = secret_view(use->secret).query;

		weight += weight_of_use(query);
		if (!map_put(counted, &use->secret, sizeof(use->secret), counted))
			weight += weight_of_secret(query) + use->value_weight;
	}
	return weight;
}

void budget_update(struct task *task)
{
	struct map counted = { 0 };

	if (!task->account)
		return;
	task->account->weight -= task->weight;
	task->weight = task->spec->weight + task->shown_weight;
	for (size_t i = 0; i < task->spec->block_count; i++)
		task->weight += weight_of_block(&task->blocks[i], &counted);
	task->account->weight += task->weight;
	map_clear(&counted, NULL);
}

/* The most that one task may weigh, beside the others of its account, which may be NULL. */
static size_t allowance(const struct account *account, size_t own, size_t waiting)
{
	size_t others = waiting + (account ? account->weight - own : 0);
	size_t left = others < most_per_user ? most_per_user - others : 0;

	if (left > LIMIT_SANDBOX_HELD_BYTES)
		return LIMIT_SANDBOX_HELD_BYTES;
	return left > ASSURED ? left : ASSURED;
}

static char *refusal(uid_t uid, size_t allowed)
{
	if (allowed == LIMIT_SANDBOX_HELD_BYTES)
		return xasprintf(
			"more than the limit of %zu MiB that the daemon holds for a sandbox",
			(size_t)(allowed / MIB));
	return xasprintf("more than the limit of %zu MiB that the daemon holds for the sandboxes "
			 "of uid %u (sandbox_max_mib_per_user)",
			 (size_t)(most_per_user / MIB), uid);
}

size_t budget_room(const struct task *task)
{
	size_t allowed = task->account ? allowance(task->account, task->weight, 0) : SIZE_MAX;

	return allowed > task->weight ? allowed - task->weight : 0;
}

char *budget_refusal(const struct task *task)
{
	return refusal(task->spec->uid, allowance(task->account, task->weight, 0));
}

int task_check_budget(const struct task_spec *spec, const struct task *replaced, size_t waiting,
		      struct err *err)
{
	const struct account *account = map_get(&accounts, &spec->uid, sizeof(spec->uid));
	size_t allowed = allowance(account, replaced ? replaced->weight : 0, waiting);
	/* A spec that an earlier release stored does not say what its templates weigh. */
	size_t unsaid = replaced && !replaced->spec->parsed_bytes &&
					json_equal(json_object_get(spec->json, "blocks"),
						   json_object_get(replaced->spec->json, "blocks"))
				? spec->parsed_bytes
				: 0;
	AUTO_FREE char *why = NULL;

	if (spec->weight <= allowed ||
	    (replaced && spec->weight <= replaced->spec->weight + unsaid))
		return 0;
	why = refusal(spec->uid, allowed);
	return err_set(err, "%s", why);
}
