/* Noticing that a server is down, probing it, and saying so without flooding the log. */
#include "backend/base/log.h"
#include "backend/lease/core.h"

#include <string.h>

#define PROBE_EVERY_MS SECOND
#define LONGEST_PROBE_PAUSE_MS MINUTE
#define SUMMARY_EVERY_MS (5 * MINUTE)
/* An outage this soon after the last is a flap. Repeated flaps are logged only if they last. */
#define FLAP_WITHIN_MS MINUTE
#define FLAP_LOGGED_AFTER_MS (10 * SECOND)

static void probe(struct timer *timer);

static const char *place(const struct server *server)
{
	const char *address = server_address(server);

	return address ? address : "its default address";
}

/* Every task is shown the cause, so it must not name the path that one of them asked for. */
static const char *cause_of(const char *error, const char *path)
{
	const char *named = path ? strstr(error, path) : NULL;
	const char *colon = strstr(named ? named + strlen(path) : error, ": ");

	return colon ? colon + 2 : error;
}

static void log_progress(struct server *server)
{
	msec_t now = timer_now(), lasted = now - server->outage_since;
	char text[CLOCK_TEXT_SIZE];
	size_t waiting = 0;

	if (!server->announced) {
		if (server->flaps > 1 && lasted < FLAP_LOGGED_AFTER_MS)
			return;
		log_warn("%s at %s is down; tasks keep their last values: %s",
			 provider_name(server->kind), place(server), server->error);
		server->announced = true;
		server->logged_at = now;
	} else if (now - server->logged_at >= SUMMARY_EVERY_MS) {
		for (enum lane lane = 0; lane < LANES; lane++)
			waiting += server->lanes[lane].count;
		log_warn("%s at %s is still down after %s, with %zu calls waiting: %s",
			 provider_name(server->kind), place(server),
			 clock_format_duration(lasted, text), waiting, server->error);
		server->logged_at = now;
	}
}

static void end_outage(struct server *server)
{
	char text[CLOCK_TEXT_SIZE];

	if (server->announced)
		log_info("%s at %s is back after %s", provider_name(server->kind), place(server),
			 clock_format_duration(server->recovered_at - server->outage_since, text));
	timer_cancel(&server->probe_timer);
	engine_set_text(&server->error, NULL);
	server->announced = false;
	server->outage_ended = timer_now();
}

static void nothing_failed(struct timer *timer)
{
	end_outage(container_of(timer, struct server, probe_timer));
}

static void probe_later(struct server *server, msec_t at, const struct reply *reply)
{
	msec_t asked = timer_now() + msec_min(reply->retry_after_ms, LONGEST_PROBE_PAUSE_MS);

	timer_set(&server->probe_timer, msec_max(at, asked), probe);
}

static void probe_done(struct call *call, const struct reply *reply)
{
	struct server *server = container_of(call, struct server, probe);
	bool ok = reply->outcome == OUTCOME_OK;
	msec_t now = timer_now();

	server->probing = false;
	engine_emit(server->engine, &(struct engine_event){
					    .what = "probe",
					    .provider = provider_name(server->kind),
					    .error = ok ? NULL : reply->error,
					    .outcome = reply->outcome,
					    .took_ms = now - server->probe_sent_at,
				    });
	if (!ok) {
		if (reply->error)
			engine_set_text(&server->error, cause_of(reply->error, NULL));
		if (server->untold)
			server_tell_held(server);
		log_progress(server);
		probe_later(server, server->probe_sent_at + PROBE_EVERY_MS, reply);
		return;
	}
	server->down = false;
	server->paced = true;
	server->recovered_at = server->next_send = now;
	/* A probe can pass while calls still fail, so the outage is over only when one succeeds. */
	timer_set(&server->probe_timer, now + 2 * server->backoff.max_ms, nothing_failed);
	server_wake(server);
}

static void probe(struct timer *timer)
{
	struct server *server = container_of(timer, struct server, probe_timer);

	server->probe = (struct call){ .op = CALL_PROBE, .done = probe_done };
	server->probing = true;
	server->probe_sent_at = timer_now();
	server->provider->ops->send(server->provider, &server->probe);
}

void outage_probe_now(struct server *server)
{
	if (!server->probing)
		timer_set(&server->probe_timer, timer_now(), probe);
}

void outage_observe(struct server *server, const struct request *request, const struct reply *reply)
{
	msec_t now = timer_now(), pause = PROBE_EVERY_MS;

	/* The fate of a call from before the recovery says nothing of the present. */
	if (server->down || (server->recovered_at && request->sent_at < server->recovered_at))
		return;
	if (reply->outcome != OUTCOME_OUTAGE) {
		if (server->error)
			end_outage(server);
		return;
	}
	if (!server->error) {
		bool flap = server->outage_ended && now - server->outage_ended < FLAP_WITHIN_MS;

		server->flaps = flap ? server->flaps + 1 : 0;
		server->outage_since = now;
		/* Hosts that met the outage together must not probe together. */
		pause -= pause * engine_jitter(server->engine) / JITTER_MAX / 2;
	}
	server->down = true;
	engine_set_text(&server->error, cause_of(reply->error, request->query.path));
	server_tell_held(server);
	log_progress(server);
	probe_later(server, now + pause, reply);
}

void outage_stop(struct server *server)
{
	if (server->probing)
		server->provider->ops->cancel(server->provider, &server->probe);
	timer_cancel(&server->probe_timer);
	engine_set_text(&server->error, NULL);
}
