/* What the metrics are. metrics_server.c serves them. */
#include "mount/report/metrics.h"

#include "backend/base/text.h"
#include "mount/report/audit.h"

#include <string.h>

#define OUTCOMES (OUTCOME_FAILED + 1)

enum family {
	BUILD_INFO,
	WORKER_RESTARTS,
	AUDIT_DROPPED,
	TASKS,
	TASK_LABELS,
	TASK_STATE,
	TASK_READY,
	TASK_GENERATION,
	TASK_BEHIND,
	TASK_APPLIED,
	TASK_REJECTED,
	TASK_ACTION_FAILED,
	CHANGES,
	SECRET_STATE,
	SECRET_EXPIRY,
	SERVER_UP,
	REVOCATIONS_DUE,
	RENEWALS,
	ROTATIONS,
	EXPIRATIONS,
	UNSEEN,
	ERRORS,
	REQUESTS,
	DURATION,
	FAMILIES,
};

static const struct {
	const char *name, *type, *help;
	bool least; /* samples with the same labels give their minimum, not their sum */
} families[FAMILIES] = {
	[BUILD_INFO] = { "build_info", "gauge", "The worker's version." },
	[WORKER_RESTARTS] = { "worker_restarts_total", "counter", "Workers that were replaced." },
	[AUDIT_DROPPED] = { "audit_dropped_total", "counter", "Audit lines that were lost." },
	[TASKS] = { "tasks", "gauge", "Tasks in each state." },
	[TASK_LABELS] = { "task_labels", "gauge", "1, with who a Nomad task is proven to be." },
	[TASK_STATE] = { "task_state", "gauge", "1 for the state that the task is in." },
	[TASK_READY] = { "task_ready", "gauge", "Whether the task may be started." },
	[TASK_GENERATION] = { "task_generation", "gauge", "The task's current generation." },
	[TASK_BEHIND] = { "task_environment_behind", "gauge",
			  "Whether the task runs with variables that were replaced." },
	[TASK_APPLIED] = { "task_applied", "gauge", "0 while a change is not acted on." },
	[TASK_REJECTED] = { "task_rejected_blocks", "gauge",
			    "Blocks whose change stands rejected." },
	[TASK_ACTION_FAILED] = { "task_action_failed", "gauge",
				 "Whether a notifier's action has failed, and not succeeded "
				 "since." },
	[CHANGES] = { "change_events_total", "counter",
		      "Changes applied and rejected, and actions that failed." },
	[SECRET_STATE] = { "secret_state", "gauge", "The task's secrets of this path and state." },
	[SECRET_EXPIRY] = { "secret_expiry_seconds", "gauge",
			    "Time until the lease or certificate ends unless renewed.", true },
	[SERVER_UP] = { "server_up", "gauge", "Whether the server answers.", true },
	[REVOCATIONS_DUE] = { "revocations_due", "gauge", "Revocations that wait to be made." },
	[RENEWALS] = { "renewals_total", "counter", "Leases renewed." },
	[ROTATIONS] = { "rotations_total", "counter", "Leases and certificates replaced." },
	[EXPIRATIONS] = { "expirations_total", "counter", "Leases that reached their end." },
	[UNSEEN] = { "unseen_credentials_total", "counter",
		     "Fetches whose answer was lost, and may have minted a credential." },
	[ERRORS] = { "errors_total", "counter", "Requests that did not succeed, probes aside." },
	[REQUESTS] = { "requests_total", "counter", "Requests to providers, by outcome." },
	[DURATION] = { "request_duration_seconds", "histogram", "How long requests took." },
};

static const char *const operations[] = { "login",       "fetch",        "renew", "revoke",
					  "token-renew", "token-revoke", "probe", "confirm" };
static const msec_t bounds_ms[] = { 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10000, 30000 };

struct request_counts {
	uint64_t outcomes[OUTCOMES], within[ARRAY_LEN(bounds_ms)], total;
	msec_t sum_ms;
};

static struct provider_counts {
	uint64_t renewals, rotations, expirations, unseen, errors;
	struct request_counts requests[ARRAY_LEN(operations)];
} counts[PROVIDER_KINDS];

static struct {
	const char *what;
	uint64_t count;
} changes[] = { { .what = "applied" }, { .what = "rejected" }, { .what = "action-failed" } };

/* For each family, its samples in order: from what follows its name on a line to the value. */
struct metrics_page {
	json_t *samples[FAMILIES];
};

static void count_request(struct request_counts *requests, const struct engine_event *event)
{
	requests->outcomes[event->outcome]++;
	requests->total++;
	requests->sum_ms += event->took_ms;
	for (size_t i = 0; i < ARRAY_LEN(bounds_ms); i++)
		requests->within[i] += event->took_ms <= bounds_ms[i];
}

void metrics_lease(const struct engine_event *event)
{
	bool ok = event->outcome == OUTCOME_OK;
	enum provider_kind provider;
	struct provider_counts *own;

	if (!provider_parse(event->provider, &provider) || (unsigned)event->outcome >= OUTCOMES)
		return;
	own = &counts[provider];
	own->renewals += ok && streq(event->what, "renew");
	own->rotations += event->replaced;
	own->expirations += streq(event->what, "expire");
	own->unseen += event->maybe_minted;
	for (size_t i = 0; i < ARRAY_LEN(operations); i++) {
		if (!streq(event->what, operations[i]))
			continue;
		count_request(&own->requests[i], event);
		own->errors +=
			!ok && event->outcome != OUTCOME_FINAL && !streq(event->what, "probe");
	}
}

void metrics_change(const struct task_event *event)
{
	for (size_t i = 0; i < ARRAY_LEN(changes); i++)
		changes[i].count += streq(event->what, changes[i].what);
}

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void add_label(struct buf *out, const char *name, const char *value)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, value ? value : "");
	buf_add_str(out, name);
	buf_add_str(out, "=\"");
	for (const char *at = buf_str(&printable); *at; at++) {
		if (*at == '"' || *at == '\\')
			buf_add_char(out, '\\');
		buf_add_char(out, *at);
	}
	buf_add_char(out, '"');
}

static void add_part(struct metrics_page *page, enum family family, const char *suffix,
		     const char *const *labels, double value)
{
	AUTO_BUF struct buf key = { 0 };
	const json_t *former;

	buf_add_str(&key, suffix);
	for (size_t i = 0; labels && labels[i]; i += 2) {
		buf_add_char(&key, i ? ',' : '{');
		add_label(&key, labels[i], labels[i + 1]);
	}
	buf_add_str(&key, labels ? "}" : "");
	former = json_object_get(page->samples[family], buf_str(&key));
	if (former && !families[family].least)
		value += json_real_value(former);
	else if (former && json_real_value(former) < value)
		return;
	json_object_set_new_nocheck(page->samples[family], buf_str(&key), json_real(value));
}

static void add(struct metrics_page *page, enum family family, const char *const *labels,
		double value)
{
	add_part(page, family, "", labels, value);
}

static void add_secret(struct metrics_page *page, const char *task,
		       const struct task_secret *secret)
{
	const char *provider = provider_name(secret->query->provider), *path = secret->query->path;

	add(page, SECRET_STATE,
	    LABELS("task", task, "provider", provider, "path", path, "state",
		   secret_state_name(secret->state)),
	    1);
	if (secret->end < NEVER)
		add(page, SECRET_EXPIRY, LABELS("task", task, "provider", provider, "path", path),
		    (double)(secret->end - clock_now()) / SECOND);
}

void metrics_add_task(struct metrics_page *page, const struct metrics_task *task)
{
	const char *name = task->name, *state = secret_state_name(task->state);
	const json_t *labels = task->labels;

	if (json_object_size(labels))
		add(page, TASK_LABELS,
		    LABELS("task", name, "nomad_namespace", json_get_str(labels, "namespace"),
			   "nomad_job", json_get_str(labels, "job"), "nomad_task",
			   json_get_str(labels, "task"), "nomad_alloc",
			   json_get_str(labels, "alloc")),
		    1);
	add(page, TASKS, LABELS("state", state), 1);
	add(page, TASK_STATE, LABELS("task", name, "state", state), 1);
	add(page, TASK_READY, LABELS("task", name), task->ready);
	add(page, TASK_GENERATION, LABELS("task", name), (double)task->generation);
	add(page, TASK_BEHIND, LABELS("task", name), task->environment_behind);
	add(page, TASK_APPLIED, LABELS("task", name), task->change.applied != APPLIED_NO);
	add(page, TASK_REJECTED, LABELS("task", name), (double)task->change.rejected);
	add(page, TASK_ACTION_FAILED, LABELS("task", name), task->change.failed);
	for (size_t i = 0; i < task->secret_count; i++)
		add_secret(page, name, &task->secrets[i]);
}

static void add_server(struct metrics_page *page, const json_t *server)
{
	const char *const *labels = LABELS("provider", json_get_str(server, "provider"), "address",
					   json_get_str(server, "address"));

	add(page, SERVER_UP, labels, json_get_bool(server, "up"));
	add(page, REVOCATIONS_DUE, labels, (double)json_get_int(server, "revocations_due", 0));
}

static void add_requests(struct metrics_page *page, const char *provider, const char *operation,
			 const struct request_counts *requests)
{
	const char *const *labels = LABELS("provider", provider, "operation", operation);

	for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
		if (requests->outcomes[outcome])
			add(page, REQUESTS,
			    LABELS("provider", provider, "operation", operation, "outcome",
				   audit_outcome_name(outcome)),
			    (double)requests->outcomes[outcome]);
	for (size_t i = 0; i <= ARRAY_LEN(bounds_ms); i++) {
		bool last = i == ARRAY_LEN(bounds_ms);
		AUTO_FREE char *bound =
			last ? xstrdup("+Inf") : xasprintf("%g", (double)bounds_ms[i] / SECOND);

		add_part(page, DURATION, "_bucket",
			 LABELS("provider", provider, "operation", operation, "le", bound),
			 (double)(last ? requests->total : requests->within[i]));
	}
	add_part(page, DURATION, "_sum", labels, (double)requests->sum_ms / SECOND);
	add_part(page, DURATION, "_count", labels, (double)requests->total);
}

/* The totals are there from the start, so that increase() sees their first step. */
static void add_provider(struct metrics_page *page, enum provider_kind kind,
			 const struct provider_counts *own)
{
	const char *const *labels = LABELS("provider", provider_name(kind));

	add(page, RENEWALS, labels, (double)own->renewals);
	add(page, ROTATIONS, labels, (double)own->rotations);
	add(page, EXPIRATIONS, labels, (double)own->expirations);
	add(page, UNSEEN, labels, (double)own->unseen);
	add(page, ERRORS, labels, (double)own->errors);
	for (size_t i = 0; i < ARRAY_LEN(operations); i++)
		if (own->requests[i].total)
			add_requests(page, provider_name(kind), operations[i], &own->requests[i]);
}

struct metrics_page *metrics_take(uint32_t worker_restarts, json_t *servers)
{
	struct metrics_page *page = NEW(struct metrics_page);
	json_t *server;
	size_t index;

	for (size_t i = 0; i < FAMILIES; i++)
		page->samples[i] = json_object();
	add(page, BUILD_INFO, LABELS("version", LEASEFS_VERSION), 1);
	add(page, WORKER_RESTARTS, NULL, worker_restarts);
	add(page, AUDIT_DROPPED, NULL, (double)audit_dropped());
	for (enum secret_state state = 0; state <= SECRET_FAILED; state++)
		add(page, TASKS, LABELS("state", secret_state_name(state)), 0);
	for (size_t i = 0; i < ARRAY_LEN(changes); i++)
		add(page, CHANGES, LABELS("event", changes[i].what), (double)changes[i].count);
	json_array_foreach(servers, index, server)
		add_server(page, server);
	json_decref(servers);
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		add_provider(page, kind, &counts[kind]);
	return page;
}

void metrics_write(struct buf *out, struct metrics_page *page)
{
	for (size_t i = 0; i < FAMILIES; i++) {
		AUTO_JSON json_t *samples = page->samples[i];
		const char *name = families[i].name, *key;
		const json_t *value;

		buf_printf(out, "# HELP leasefs_%s %s\n# TYPE leasefs_%s %s\n", name,
			   families[i].help, name, families[i].type);
		json_object_foreach(samples, key, value)
			buf_printf(out, "leasefs_%s%s %.15g\n", name, key, json_real_value(value));
	}
	free(page);
}
