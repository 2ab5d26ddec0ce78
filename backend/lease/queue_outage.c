/*
 * Whether a server is down. Any task can provoke a failure that looks like an outage, so only a
 * probe decides, and only a probe's words are shown to every task.
 */
#include "backend/base/log.h"
#include "backend/lease/queue.h"

#define PROBE_EVERY_MS SECOND
#define LONGEST_PROBE_PAUSE_MS MINUTE
#define SUMMARY_EVERY_MS (5 * MINUTE)
#define SUSPICION_LOGGED_EVERY_MS (15 * MINUTE)
/* An outage this soon after the last is a flap. Repeated flaps are logged only if they last. */
#define FLAP_WITHIN_MS MINUTE
#define FLAP_LOGGED_AFTER_MS (10 * SECOND)

static void probe(struct timer *timer);

static const char *place(const struct server *server)
{
	const char *address = provider_address(server->json);

	return address ? address : "its default address";
}

static void log_progress(struct server *server)
{
	msec_t now = timer_now(), lasted = now - server->outage_since;
	char text[CLOCK_TEXT_SIZE];
	const struct request *request;
	size_t waiting = 0;

	if (!server->announced) {
		if (server->flaps > 1 && lasted < FLAP_LOGGED_AFTER_MS)
			return;
		log_warn("%s at %s is down; tasks keep their last values: %s",
			 provider_name(server->kind), place(server), server->error);
		server->announced = true;
		server->logged_at = now;
	} else if (now - server->logged_at >= SUMMARY_EVERY_MS) {
		LIST_FOREACH(request, &server->requests, link)
			waiting++;
		log_warn("%s at %s is still down after %s, with %zu calls waiting: %s",
			 provider_name(server->kind), place(server),
			 clock_format_duration(lasted, text), waiting, server->error);
		server->logged_at = now;
	}
}

static void found_up(struct server *server)
{
	char text[CLOCK_TEXT_SIZE];
	msec_t now = timer_now();

	if (server->announced)
		log_info("%s at %s is back after %s", provider_name(server->kind), place(server),
			 clock_format_duration(now - server->outage_since, text));
	if (server->down) {
		server->down = server->announced = false;
		engine_set_text(&server->error, NULL);
		request_scatter(server);
		request_repeat_unanswered(server);
		dispatch_resume(server);
	} else if (server->suspicion && now >= server->next_suspicion_log) {
		log_warn("%s at %s answers its probe, but a call failed: %s",
			 provider_name(server->kind), place(server), server->suspicion);
		server->next_suspicion_log = now + SUSPICION_LOGGED_EVERY_MS;
	}
}

static void found_down(struct server *server, const struct reply *reply)
{
	msec_t now = timer_now(), pause = PROBE_EVERY_MS;
	msec_t asked = now + msec_min(reply->retry_after_ms, LONGEST_PROBE_PAUSE_MS);

	if (!server->down) {
		bool flap = server->recovered_at && now - server->recovered_at < FLAP_WITHIN_MS;

		server->flaps = flap ? server->flaps + 1 : 0;
		server->outage_since = server->probe_sent_at;
		server->down = server->untold = true;
		/* Hosts that met the outage together must not probe together. */
		pause -= pause * engine_jitter(server->engine) / JITTER_MAX / 2;
	}
	engine_set_text(&server->error, reply->cause ? reply->cause : "its probe failed");
	if (server->untold)
		request_tell_outage(server);
	log_progress(server);
	timer_set(&server->probe_timer, msec_max(server->probe_sent_at + pause, asked), probe);
}

static void probe_done(struct call *call, const struct reply *reply)
{
	struct server *server = container_of(call, struct server, probe);
	bool ok = reply->outcome == OUTCOME_OK;

	server->probing = false;
	engine_emit(server->engine, &(struct engine_event){
					    .what = "probe",
					    .provider = provider_name(server->kind),
					    .error = ok ? NULL : reply->error,
					    .outcome = reply->outcome,
					    .took_ms = timer_now() - server->probe_sent_at,
				    });
	if (reply->outcome == OUTCOME_OUTAGE)
		found_down(server, reply);
	else
		found_up(server);
	engine_set_text(&server->suspicion, NULL);
	if (server->probe_again) {
		outage_probe_now(server);
	} else if (server->step_ms && !server->down) {
		server->told_time(server, reply->server_wall_ms);
		server->step_ms = 0;
	}
}

static void probe(struct timer *timer)
{
	struct server *server = container_of(timer, struct server, probe_timer);
	struct provider *provider = server_provider(server);

	server->probe = (struct call){ .op = CALL_PROBE, .done = probe_done };
	server->probing = true;
	server->probe_again = false;
	server->probe_sent_at = timer_now();
	provider->ops->send(provider, &server->probe);
}

void outage_probe_now(struct server *server)
{
	if (server->probing)
		server->probe_again = true;
	else
		timer_set(&server->probe_timer, timer_now(), probe);
}

void outage_suspect(struct server *server, const char *error)
{
	if (server->down)
		return;
	if (error)
		engine_set_text(&server->suspicion, error);
	if (!server->probing)
		timer_set_by(&server->probe_timer,
			     msec_max(timer_now(), server->probe_sent_at + PROBE_EVERY_MS), probe);
}

void outage_stop(struct server *server)
{
	if (server->probing)
		server->provider->ops->cancel(server->provider, &server->probe);
	timer_cancel(&server->probe_timer);
	engine_set_text(&server->error, NULL);
	engine_set_text(&server->suspicion, NULL);
}
