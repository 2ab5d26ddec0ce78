/* A replica's notifier and process. It knows only what the status says, as the real one does. */
#include "tests/sim/sim.h"

#include <stdio.h>

/* A process that must move to a new lease stops waiting for its turn this long before the end. */
#define HASTE_MS 400

static void step(struct timer *timer);

static void wake_by(struct replica *replica, msec_t at)
{
	timer_set_by(&replica->notifier, msec_max(at, timer_now()), step);
}

static bool has_come(struct replica *replica, msec_t at)
{
	if (at > timer_now())
		wake_by(replica, at);
	return at <= timer_now();
}

void replica_wake(struct replica *replica)
{
	wake_by(replica, timer_now() + 1);
}

static void unpin(struct replica *replica, uint64_t *pin)
{
	if (*pin && replica->task)
		task_unpin(replica->task, *pin, SIM_REPLICA_PID);
	*pin = 0;
}

void replica_kill_notifier(struct replica *replica, msec_t back_at)
{
	if (replica->line && replica->task)
		task_hang_up(replica->task, replica->line);
	unpin(replica, &replica->pin);
	replica->line = 0;
	replica->phase = ABSENT;
	replica->running = (struct values){ 0 };
	replica->until = back_at;
	wake_by(replica, back_at);
}

static void follow(struct replica *replica)
{
	uint64_t old = replica->pin;

	replica->pin = replica->shown.generation;
	if (task_pin(replica->task, replica->pin, SIM_REPLICA_PID) != 0)
		sim_fail(2, "%s: the generation that is shown cannot be pinned", replica->name);
	unpin(replica, &old);
	replica->running = replica->shown;
}

static void start(struct replica *replica)
{
	follow(replica);
	replica->phase = STARTING;
	replica->until = timer_now() + 1 + sim_random(task_spec(replica->task)->ready_timeout_ms);
	replica->report.trying = replica->pin;
	replica->report.failure.kind = FAILURE_NONE;
	replica->bad_starts += replica->running.password % 2 == 0;
	sim_trace("%s starts on generation %llu, with password v%u", replica->name,
		  (unsigned long long)replica->pin, replica->running.password);
}

static bool must_restart(const struct replica *replica)
{
	return replica->shown.lease != replica->running.lease ||
	       replica->shown.password != replica->running.password;
}

static void finish_start(struct replica *replica)
{
	struct report *report = &replica->report;

	/* Twice in a row would be held against the change. */
	replica->was_killed = !replica->was_killed && sim_random(4) == 0;
	if (replica->was_killed) {
		replica_kill_notifier(replica, timer_now() + sim_random(10 * SECOND));
		return;
	}
	if (replica->running.password % 2 == 0) {
		report->failure.kind = FAILURE_READY;
		report->failed = replica->pin;
		replica->phase = FAILED;
		return;
	}
	report->acted = report->told = replica->pin;
	report->trying = 0;
	report->flags &= ~(unsigned)REPORT_WANTS_TURN;
	replica->phase = SERVING;
	replica->has_served = true;
	replica->out_of_turn = false;
}

static const json_t *find(const json_t *status, const char *list, const char *key, int64_t value)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(status, list), i, entry)
		if (json_get_int(entry, key, 0) == value)
			return entry;
	return NULL;
}

static void queue(struct replica *replica, const json_t *status, const json_t *own)
{
	const json_t *pinned = find(status, "generations", "generation", (int64_t)replica->pin);
	bool granted = streq(json_get_str(own, "turn"), "granted");

	if (!must_restart(replica)) {
		replica->report.flags &= ~(unsigned)REPORT_WANTS_TURN;
		replica->phase = SERVING;
	} else if (granted ||
		   (replica->shown.lease != replica->running.lease &&
		    has_come(replica, json_get_int(pinned, "ends_boot_ms", 0) - HASTE_MS))) {
		replica->out_of_turn = !granted;
		start(replica);
	} else {
		replica->report.told = replica->shown.generation;
	}
}

static void validate(struct replica *replica, const char *candidate)
{
	struct report *report = &replica->report;

	if (!candidate || streq(candidate, report->candidate)) {
		replica->validated_at = 0;
		return;
	}
	if (!replica->validated_at)
		replica->validated_at = timer_now() + 1 + sim_random(100);
	if (!has_come(replica, replica->validated_at))
		return;
	snprintf(report->candidate, sizeof(report->candidate), "%s", candidate);
	report->verdict = replicas_read(replica, true).conf % 2
				  ? (struct report_failure){ 0 }
				  : (struct report_failure){ FAILURE_VALIDATE, 1, "conf" };
}

static void act(struct replica *replica, const json_t *status, const json_t *own)
{
	bool has_files = replica->shown.generation == task_generation(replica->task);
	struct report *report = &replica->report;

	if (replica->phase == BEGINNING && has_files && task_ready(replica->task)) {
		replica->out_of_turn = true;
		start(replica);
	} else if (replica->phase == SERVING && must_restart(replica)) {
		report->flags |= REPORT_WANTS_TURN;
		replica->phase = QUEUEING;
	} else if (replica->phase == SERVING && replica->pin != replica->shown.generation) {
		follow(replica);
		report->acted = report->told = replica->pin;
	} else if (replica->phase == QUEUEING) {
		queue(replica, status, own);
	} else if (replica->phase == FAILED && has_files && must_restart(replica) &&
		   json_get_int(own, "judged", 0) >= (int64_t)report->failed) {
		start(replica);
	}
	if (replica->phase == STARTING && has_come(replica, replica->until))
		finish_start(replica);
}

static void step(struct timer *timer)
{
	struct replica *replica = container_of(timer, struct replica, notifier);
	AUTO_JSON json_t *status = NULL;
	int id;

	if (!replica->task || (replica->phase == ABSENT && !has_come(replica, replica->until)))
		return;
	if (replica->phase == ABSENT) {
		replica->phase = BEGINNING;
		replica->line = ++sim.replicas.lines;
		replica->report = (struct report){ .flags = REPORT_RESTARTS | REPORT_SIGNALS,
						   .key = REPORT_KEY_COMMAND };
	}
	id = task_report(replica->task, replica->line, SIM_REPLICA_PID, &replica->report);
	if (replica->phase != SERVING)
		status = task_status(replica->task);
	validate(replica, task_candidate(replica->task));
	act(replica, status, find(status, "notifiers", "id", id));
	if (replica->line)
		task_report(replica->task, replica->line, SIM_REPLICA_PID, &replica->report);
}
