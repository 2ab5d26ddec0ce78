/*
 * A task whose user, login, kind of block and source change by reloads. Each user and login has
 * sources of its own, some missing or slow, and a value is the number of its source.
 */
#include "tests/sim/sim.h"

#include <stdio.h>
#include <string.h>

#define NAME "shape"

enum { PROMPT, SLOW, MISSING, SOURCES };

static unsigned number_of(const struct shape *shape)
{
	return 1000 + 100 * shape->user + 10 * shape->login + shape->source;
}

void shape_set_up(const json_t *as_secret, const json_t *as_template)
{
	sim.shape = (struct shape){ .kinds = { as_secret, as_template } };
	for (unsigned i = 0; i < 4 * MISSING; i++) {
		struct shape shape = { .user = i % 2, .login = i / 2 % 2, .source = i / 4 };
		AUTO_FREE char *path = xasprintf("kv/%u", number_of(&shape));
		struct model_secret *secret = model_add(path, MODEL_KV, 0, 0);

		secret->version = number_of(&shape);
		secret->latency_ms = shape.source == SLOW ? 2 * SECOND : 0;
	}
}

static void fill_in(char *text, const char *blank, unsigned number)
{
	AUTO_FREE char *digits = xasprintf("%u", number);

	while ((text = strstr(text, blank)))
		memcpy(text, digits, strlen(blank));
}

static struct task_setup setup_of(const struct shape *shape)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *json = NULL;
	struct task_spec *spec;
	struct err err;

	json_write(&text, shape->kinds[shape->kind]);
	fill_in(text.data, "NNNN", number_of(shape));
	fill_in(text.data, "77777", 60000 + shape->user);
	json = json_parse(text.data, text.len, &err);
	json_object_set_new(json, "name", json_string(NAME));
	json_object_set_new(json, "refresh_interval_ms", json_integer(sim.refresh_ms));
	if (shape->login)
		json_object_set_new(json, "auth",
				    json_pack("{s:{s:s, s:s, s:s}}", "vault", "method", "jwt",
					      "role", NAME, "value", "a.b.c"));
	spec = task_spec_decode(json, &err);
	if (!spec)
		sim_fail(0, NAME ": %s", err.text);
	return (struct task_setup){ spec, sim.sources };
}

static void on_renamed(struct timer *timer UNUSED)
{
	task_published(sim.shape.task);
}

static void on_publish(struct task_observer *observer UNUSED)
{
	timer_set(&sim.shape.publisher, timer_now() + 1, on_renamed);
}

static void on_retire(struct task_observer *observer UNUSED, uint64_t generation UNUSED)
{
}

static void on_changed(struct task_observer *observer UNUSED)
{
}

void shape_open(bool cold)
{
	AUTO_FREE char *name = task_record_name(NAME);
	AUTO_JSON json_t *record = model_records_read_back(json_object_get(sim.store.memory, name));
	struct stored_record stored = { name, record, 0, cold };
	struct shape *shape = &sim.shape;
	struct task_setup setup = setup_of(shape);

	shape->observer = (struct task_observer){ on_publish, on_retire, on_changed };
	shape->changed_at = timer_now();
	shape->task = task_open(&sim.host, NAME, &setup, record ? &stored : NULL, &shape->observer);
}

void shape_change(void)
{
	struct shape *shape = &sim.shape;
	struct task_setup setup;

	shape->user ^= sim_random(3) == 0;
	shape->login ^= sim_random(3) == 0;
	shape->kind ^= sim_random(3) == 0;
	shape->source = (unsigned)sim_random(SOURCES);
	shape->changed_at = timer_now();
	setup = setup_of(shape);
	task_update(shape->task, &setup);
}

void shape_leave(bool for_good)
{
	if (sim.shape.task)
		(for_good ? task_close : task_abandon)(sim.shape.task);
	sim.shape.task = NULL;
	timer_cancel(&sim.shape.publisher);
}

void shape_check(void)
{
	const struct shape *shape = &sim.shape;
	const struct output *output = shape->task ? task_block(shape->task, 0).output : NULL;
	unsigned shown =
		output ? (unsigned)strtoul(buf_str(&output->files[0].data) + 1, NULL, 10) : 0;

	if (shown && shown / 10 != number_of(shape) / 10)
		sim_fail(6, NAME " shows kv/%u to those who may only read kv/%u", shown,
			 number_of(shape));
	if (shape->task && promises_calm_since(shape->changed_at) &&
	    shown != (shape->source == MISSING ? 0 : number_of(shape)))
		sim_fail(5, NAME " has not come to show kv/%u, or its absence", number_of(shape));
}
