/*
 * The simulator: the real engine and the real fs/task, against models of the server, the records
 * and the notifier, on virtual time. One seed decides the lifetimes and every event of one run.
 */
#pragma once

#include "fs/task/report.h"
#include "fs/task/task.h"
#include "tests/unit/model_records.h"
#include "tests/unit/model_server.h"

#define SIM_TASKS 3
#define SIM_CROWD 40
#define SIM_REPLICAS 3
#define SIM_REPLICA_PID 200

/* What the mount shows of one generation. */
struct shown {
	uint64_t generation; /* 0 if nothing is shown */
	struct model_grant *lease, *certificate, *child;
	unsigned kv_version;
};

struct sim_task {
	const char *name;
	json_t *json;
	struct model_secret *role, *issuer, *child_role;
	bool own_login;

	bool exists;
	struct task *task; /* NULL also while the worker is down */
	struct task_observer observer;
	struct timer publisher;
	struct shown shown;
	msec_t opened_at, removed_at;

	/* The notifier and its process. */
	struct shown running;
	uint64_t pin; /* or 0 */
	struct timer notifier;

	/* For the checks. */
	struct model_grant *latest; /* the last lease that was minted for it, and its predecessor */
	struct model_grant *previous;
	msec_t explained_at;   /* when each of its files last had a value or a reason */
	size_t first_grant;    /* of this life of the task */
	size_t excused_grants; /* those before this may be replaced: rotated, or forgotten */
};

/* Credentials that must be gone once the server has had time to hear of it. */
struct due_end {
	struct model_grant *grant;
	msec_t since;
};

/* A task that reloads keep changing. It has one file. */
struct shape {
	const json_t *kinds[2]; /* as a `secret` block, and as a template */
	unsigned user, login, kind, source;
	struct task *task; /* NULL while the worker is down */
	struct task_observer observer;
	struct timer publisher;
	msec_t changed_at;
};

/* What a replica's files hold. An even version is a bad one. */
struct values {
	uint64_t generation;
	struct model_grant *lease;
	unsigned password, conf;
};

/* A task of a restart_group, with `ready` and `validate`. */
struct replica {
	char name[16];
	struct task *task; /* NULL while the worker is down */
	struct task_observer observer;
	struct timer publisher;
	struct values shown;

	/* Its notifier. */
	enum { ABSENT, BEGINNING, SERVING, QUEUEING, STARTING, FAILED } phase;
	uint64_t line, pin;
	struct report report;
	struct values running;
	msec_t until; /* when the process is ready or fails, or the notifier is back */
	msec_t validated_at;
	bool was_killed; /* during the last start */
	struct timer notifier;

	/* For the checks. */
	bool out_of_turn;    /* it started without the turn, as it had to */
	bool has_served;     /* so there has been something to go back to */
	unsigned bad_starts; /* on the present values */
};

struct replicas {
	struct replica all[SIM_REPLICAS];
	json_t *json; /* NULL in a run without them */
	struct model_secret *password, *conf;
	msec_t changed_at;
	uint64_t lines;
	char *lock; /* its name, while it is wanted */
	bool lock_is_held;
	struct timer rival; /* pending while another host has it, or Nomad is down */
};

struct sim {
	uint64_t seed, random;
	bool verbose;
	msec_t ttl_ms, refresh_ms;
	struct model_secret *kv;
	msec_t kv_changed_at;
	struct model_records store;
	struct engine *engine; /* NULL while the worker is down */
	struct task_host host;
	struct source sources[PROVIDER_KINDS];
	struct sim_task tasks[SIM_TASKS];
	struct shape shape;
	struct replicas replicas;
	struct model_secret *crowded; /* no task's but the crowd's, so its faults excuse nothing */
	struct secret *crowd_secrets[SIM_CROWD];
	struct owner *crowd[SIM_CROWD];
	struct timer dispersal;
	TAILQ_HEAD(, job) jobs;
	struct timer compute, events, repair, aftershock, revival;
	bool cold;
	msec_t troubled_until; /* when the last fault ended, or will */
	struct due_end *due_ends;
	size_t due_end_count;
};

extern struct sim sim;

/* main.c */
/* From 0 to `bound` - 1. */
msec_t sim_random(msec_t bound);
void sim_trace(const char *format, ...) PRINTF(1, 2);
_Noreturn void sim_fail(int promise, const char *format, ...) PRINTF(2, 3);

/* host.c: the worker and the notifiers. */
void host_start(bool cold);
void host_crash(bool cold);
void host_add_task(struct sim_task *task);
void host_remove_task(struct sim_task *task);
void host_reload(struct sim_task *task);
/* More tasks come, which all ask for `sim.crowded`, and go again. */
void host_gather_crowd(msec_t until);
void host_disperse_crowd(struct timer *timer);

/* shape.c */
void shape_set_up(const json_t *as_secret, const json_t *as_template);
void shape_open(bool cold);
void shape_change(void);
void shape_leave(bool for_good);
void shape_check(void);

/* replicas.c */
extern const struct task_cluster replicas_cluster;
void replicas_set_up(json_t *json);
void replicas_open(bool cold);
void replicas_leave(bool cold, bool for_good);
void replicas_put(struct model_secret *secret, bool good);
void replicas_keep_lock_away(msec_t until);
void replicas_check(void);
/* Reads the files that `replica` shows, or those of its candidate. */
struct values replicas_read(const struct replica *replica, bool of_candidate);

/* replica_notifier.c */
void replica_wake(struct replica *replica);
void replica_kill_notifier(struct replica *replica, msec_t back_at);

/* events.c */
void events_start(void);
/* Repairs what is broken, and lets nothing more happen. */
void events_stop(void);
void events_disturb(msec_t until);
void events_maybe_crash_soon(void);

/* promises.c */
/* Whether all has had time to recover from the last fault, and from `event`. */
bool promises_calm_since(msec_t event);
void promises_check_step(void);
void promises_check_mint(const struct model_grant *lease);
/* Reads what `task` publishes. */
struct shown promises_check_generation(const struct sim_task *task);
void promises_note_end(const struct sim_task *task);
void promises_note_cold_crash(void);
void promises_check_end(void);

/* load.c: prints the request rates that so many hosts put on one server. */
void load_report(unsigned hosts, msec_t sealed_ms);
