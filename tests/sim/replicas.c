/* Three replicas that are given bad values among the good, and what promise 11 says of them. */
#include "tests/sim/sim.h"

#include <stdio.h>

/* The first try, one before the old lease ends, one when that has ended, and a kill in each. */
#define MOST_BAD_STARTS 6

static struct replicas *const self = &sim.replicas;

static struct lock_view lock(const char *name)
{
	if (!self->lock)
		self->lock = xstrdup(name);
	self->lock_is_held |= !timer_pending(&self->rival);
	return (struct lock_view){ .state = self->lock_is_held ? LOCK_HELD : LOCK_WAITING };
}

static void unlock(const char *name UNUSED)
{
	free(self->lock);
	self->lock = NULL;
	self->lock_is_held = false;
}

const struct task_cluster replicas_cluster = { .lock = lock, .unlock = unlock };

static void on_rival_done(struct timer *timer UNUSED)
{
	self->changed_at = timer_now();
	if (self->lock)
		task_lock_changed(self->lock);
}

void replicas_keep_lock_away(msec_t until)
{
	if (!self->lock_is_held)
		timer_set(&self->rival, until, on_rival_done);
}

void replicas_set_up(json_t *json)
{
	*self = (struct replicas){ .json = json,
				   .password = model_add("kv/password", MODEL_KV, 0, 0),
				   .conf = model_add("kv/conf", MODEL_KV, 0, 0) };
	model_add("database/creds/replica", MODEL_DATABASE, sim.ttl_ms,
		  sim.ttl_ms * sim_random(12));
	json_object_set_new(json, "refresh_interval_ms", json_integer(sim.refresh_ms));
	json_object_set_new(json_object_get(json, "ready"), "timeout_ms",
			    json_integer(msec_min(sim.ttl_ms / 30, 5 * SECOND)));
	for (size_t i = 0; i < SIM_REPLICAS; i++)
		snprintf(self->all[i].name, sizeof(self->all[i].name), "replica-%zu", i);
}

static const char *read_file(const struct replica *replica, const char *path, bool of_candidate)
{
	struct block_view block = task_block_at(replica->task, path);
	const struct output_file *file =
		output_find(of_candidate ? block.candidate : block.output, path);

	return file ? buf_str(&file->data) : NULL;
}

static unsigned version_in(const char *text)
{
	return text ? (unsigned)strtoul(text + 1, NULL, 10) : 0;
}

struct values replicas_read(const struct replica *replica, bool of_candidate)
{
	return (struct values){
		.generation = task_generation(replica->task),
		.lease = model_grant(read_file(replica, "db/username", of_candidate)),
		.password = version_in(read_file(replica, "password/key", of_candidate)),
		.conf = version_in(read_file(replica, "conf", of_candidate)),
	};
}

static void on_renamed(struct timer *timer)
{
	struct replica *replica = container_of(timer, struct replica, publisher);
	struct values next = replicas_read(replica, false), last = replica->shown;

	sim_trace("%s shows generation %llu: user-%d, password v%u, conf v%u", replica->name,
		  (unsigned long long)next.generation, next.lease ? (int)next.lease->number : -1,
		  next.password, next.conf);
	if (last.conf && next.conf != last.conf && next.conf % 2 == 0)
		sim_fail(11, "%s shows conf v%u, which does not validate", replica->name,
			 next.conf);
	if (last.lease && next.lease != last.lease)
		replica->bad_starts = 0;
	replica->shown = next;
	task_published(replica->task);
}

static void on_publish(struct task_observer *observer)
{
	timer_set(&container_of(observer, struct replica, observer)->publisher,
		  timer_now() + 1 + sim_random(3), on_renamed);
}

static void on_retire(struct task_observer *observer UNUSED, uint64_t generation UNUSED)
{
}

static void on_changed(struct task_observer *observer)
{
	replica_wake(container_of(observer, struct replica, observer));
}

static bool is_open(uint64_t line)
{
	for (size_t i = 0; i < SIM_REPLICAS; i++)
		if (self->all[i].line == line)
			return true;
	return false;
}

static void open_replica(struct replica *replica, bool cold)
{
	AUTO_FREE char *name = task_record_name(replica->name);
	AUTO_JSON json_t *record = model_records_read_back(json_object_get(sim.store.memory, name));
	AUTO_JSON json_t *json = json_copy(self->json);
	struct stored_record stored = { name, record, 0, cold };
	struct task_setup setup = { .sources = sim.sources };
	struct err err;

	json_object_set_new(json, "name", json_string(replica->name));
	setup.spec = task_spec_decode(json, &err);
	if (!setup.spec)
		sim_fail(0, "%s: %s", replica->name, err.text);
	replica->observer = (struct task_observer){ on_publish, on_retire, on_changed };
	replica->task = task_open(&sim.host, replica->name, &setup, record ? &stored : NULL,
				  &replica->observer);
	task_check_lines(replica->task, is_open);
	if (replica->shown.generation)
		task_adopt_generation(replica->task, replica->shown.generation);
	if (replica->pin && task_pin(replica->task, replica->pin, SIM_REPLICA_PID) != 0)
		sim_fail(1, "%s: a crash lost a pinned generation", replica->name);
	replica_wake(replica);
}

void replicas_open(bool cold)
{
	for (size_t i = 0; i < SIM_REPLICAS && self->json; i++)
		open_replica(&self->all[i], cold);
}

void replicas_leave(bool cold, bool for_good)
{
	for (struct replica *replica = self->all; replica < self->all + SIM_REPLICAS; replica++) {
		if (replica->task)
			(for_good ? task_close : task_abandon)(replica->task);
		replica->task = NULL;
		if (cold) {
			replica_kill_notifier(replica, 0);
			replica->shown = (struct values){ 0 };
			replica->has_served = false;
			replica->bad_starts = 0;
		}
		timer_cancel(&replica->publisher);
		timer_cancel(&replica->notifier);
	}
	if (cold || for_good) {
		timer_cancel(&self->rival);
		unlock(NULL);
	}
}

void replicas_put(struct model_secret *secret, bool good)
{
	do
		model_put(secret);
	while (secret->version % 2 != good);
	self->changed_at = timer_now();
	for (size_t i = 0; i < SIM_REPLICAS; i++)
		self->all[i].bad_starts = 0;
}

static void check_settled(const struct replica *replica)
{
	/* It may have come with a bad password, and been rejected with it. */
	if (self->conf->version % 2 && self->password->version % 2 &&
	    replica->shown.conf != self->conf->version)
		sim_fail(11, "%s lacks the good conf v%u", replica->name, self->conf->version);
	if (self->password->version % 2 && replica->running.lease &&
	    replica->running.password != self->password->version)
		sim_fail(11, "%s lacks the good password v%u", replica->name,
			 self->password->version);
	if (replica->phase == FAILED && replica->has_served &&
	    timer_now() > replica->until + SECOND)
		sim_fail(11, "%s has not gone back from password v%u", replica->name,
			 replica->running.password);
}

void replicas_check(void)
{
	size_t restarting = 0;

	for (const struct replica *replica = self->all; replica < self->all + SIM_REPLICAS;
	     replica++) {
		restarting += replica->phase == STARTING && !replica->out_of_turn;
		if (replica->bad_starts > MOST_BAD_STARTS)
			sim_fail(11, "%s tries a bad password again and again", replica->name);
		if (!replica->task || !promises_calm_since(0))
			continue;
		if (replica->running.lease && !model_alive(replica->running.lease))
			sim_fail(3, "%s runs as user-%u, which has ended", replica->name,
				 replica->running.lease->number);
		if (!timer_pending(&self->rival) &&
		    promises_calm_since(self->changed_at + sim.refresh_ms + 5 * MINUTE))
			check_settled(replica);
	}
	if (restarting > 1 || (restarting && !self->lock_is_held))
		sim_fail(11, "%zu replicas restart at once, or without the lock", restarting);
}
