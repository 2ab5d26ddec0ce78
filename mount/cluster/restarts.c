#include "mount/cluster/restarts.h"

#include "backend/base/digest.h"
#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "mount/cluster/link.h"
#include "mount/tasks/tasks.h"

/* A Nomad task gets this many at once, and then one in each interval. */
#define BURST 5
#define INTERVAL_MS (10 * SECOND)
/* Each holds one of the 100 connections that Nomad allows an address, until its task has stopped.
 */
#define MOST_OPEN 16
#define MOST_OPEN_PER_JOB 4
#define STOP_MARGIN_MS (20 * SECOND)
#define LONGEST_STOP_MS (10 * MINUTE)

/* A Nomad task's recent restarts, however many sandboxes have its identity. */
struct rate {
	struct digest key;
	struct timer paid_off;
};

struct restart {
	char *sandbox;
	json_t *labels;
	msec_t stop_ms;
	char *node, *refusal;
	struct link nomad;
	struct nomad_call call;
	struct timer end;
	LIST_ENTRY(restart) link;
};

static LIST_HEAD(, restart) restarts;
static struct map rates;

static const char *label(const struct restart *restart, const char *name)
{
	return json_get_str(restart->labels, name);
}

static void on_end(struct timer *timer)
{
	struct restart *restart = container_of(timer, struct restart, end);
	const struct task_entry *entry = tasks_find(restart->sandbox);

	LIST_REMOVE(restart, link);
	link_close(&restart->nomad);
	if (restart->refusal && entry)
		task_restart_refused(entry->task, restart->refusal);
	json_decref(restart->labels);
	free(restart->sandbox);
	free(restart->node);
	free(restart->refusal);
	free(restart);
}

/* Takes `refusal`, which is NULL if Nomad has stopped the task. */
static void end(struct restart *restart, char *refusal)
{
	restart->refusal = refusal;
	timer_set(&restart->end, timer_now(), on_end);
}

static void on_restarted(struct call *call, const struct reply *reply)
{
	struct restart *restart = container_of(call, struct restart, call.call);

	end(restart, reply->outcome == OUTCOME_OK
			     ? NULL
			     : link_explain(&restart->call, reply, "\"alloc-lifecycle\""));
}

static void on_allocation(struct call *call, const struct reply *reply)
{
	struct restart *restart = container_of(call, struct restart, call.call);
	const char *problem =
		nomad_allocation_problem(reply->value, restart->node, label(restart, "task"));

	/* Nomad hides what a token may not read. */
	if (reply->outcome == OUTCOME_MISSING) {
		end(restart, xstrdup("its allocation is gone, or the host's Nomad token lacks "
				     "\"read-job\"; see `leasefs doctor --policy`"));
	} else if (reply->outcome != OUTCOME_OK) {
		end(restart, link_explain(&restart->call, reply, "\"read-job\""));
	} else if (problem) {
		end(restart, xstrdup(problem));
	} else {
		log_info("task %s: asking Nomad to restart it", restart->sandbox);
		link_prepare(&restart->nomad, &restart->call, on_restarted);
		nomad_restart_task(restart->nomad.provider, &restart->call, label(restart, "alloc"),
				   label(restart, "task"), restart->stop_ms);
	}
}

static void on_agent(struct call *call, const struct reply *reply)
{
	struct restart *restart = container_of(call, struct restart, call.call);

	if (reply->outcome != OUTCOME_OK) {
		end(restart, link_explain(&restart->call, reply, "agent:read"));
	} else if (!(restart->node = xstrdup(nomad_agent_node(reply->value)))) {
		end(restart, xstrdup("the host's nomad block names an agent that is no client"));
	} else {
		link_prepare(&restart->nomad, &restart->call, on_allocation);
		nomad_read_allocation(restart->nomad.provider, &restart->call,
				      label(restart, "alloc"));
	}
}

static void on_paid_off(struct timer *timer)
{
	struct rate *rate = container_of(timer, struct rate, paid_off);

	free(map_remove_str(&rates, rate->key.hex));
}

static bool rate_admits(const json_t *labels)
{
	struct digest key = digest_json(NULL, labels);
	struct rate *rate = map_get_str(&rates, key.hex);
	msec_t paid_off_at = (rate ? timer_at(&rate->paid_off) : timer_now()) + INTERVAL_MS;

	if (paid_off_at > timer_now() + BURST * INTERVAL_MS)
		return false;
	if (!rate) {
		rate = NEW(struct rate);
		rate->key = key;
		map_put_str(&rates, key.hex, rate);
	}
	timer_set(&rate->paid_off, paid_off_at, on_paid_off);
	return true;
}

static bool has_room(const struct restart *wanted)
{
	const struct restart *other;
	unsigned open = 0, of_job = 0;

	LIST_FOREACH(other, &restarts, link) {
		if (!other->nomad.provider)
			continue;
		open++;
		of_job += streq(label(other, "namespace"), label(wanted, "namespace")) &&
			  streq(label(other, "job"), label(wanted, "job"));
	}
	return open < MOST_OPEN && of_job < MOST_OPEN_PER_JOB;
}

static const char *reason_not_to_ask(const struct restart *restart, const struct task_spec *spec)
{
	const char *task = label(restart, "task");

	if (link_problem())
		return link_problem();
	/* To Nomad, no task's name means all of them. */
	if (!spec->sandboxed || !label(restart, "alloc") || !task || !*task)
		return "it is not proven to be a Nomad task";
	if (!has_room(restart))
		return "too many restarts are under way on this node";
	return rate_admits(restart->labels) ? NULL : "it has asked too often";
}

void restarts_ask(const struct task *task)
{
	const struct task_spec *spec = task_spec(task);
	struct restart *restart;
	const char *refusal;

	LIST_FOREACH(restart, &restarts, link)
		if (streq(restart->sandbox, spec->name))
			return;
	restart = NEW(struct restart);
	restart->sandbox = xstrdup(spec->name);
	restart->labels = json_incref(spec->labels);
	restart->stop_ms = msec_min(
		spec->shutdown_delay_ms + spec->kill_timeout_ms + STOP_MARGIN_MS, LONGEST_STOP_MS);
	LIST_INSERT_HEAD(&restarts, restart, link);
	if ((refusal = reason_not_to_ask(restart, spec))) {
		end(restart, xstrdup(refusal));
		return;
	}
	link_open(&restart->nomad);
	link_prepare(&restart->nomad, &restart->call, on_agent);
	nomad_read_agent(restart->nomad.provider, &restart->call);
}
