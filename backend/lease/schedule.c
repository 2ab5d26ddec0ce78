#include "backend/lease/schedule.h"

/* Vault counts in whole seconds. */
#define PRECISION_MS SECOND
/* What a restart needs beyond kill_timeout. */
#define START_MS (2 * SECOND)
#define SHORTEST_PAUSE_MS ((msec_t)100)

static msec_t portion(msec_t span, unsigned jitter)
{
	return span / JITTER_MAX * jitter + span % JITTER_MAX * jitter / JITTER_MAX;
}

static void grant(struct term *term, const struct reply *reply, msec_t ttl_ms, msec_t sent,
		  msec_t now)
{
	term->granted_at = sent;
	term->ttl_ms = msec_max(term->ttl_ms, ttl_ms);
	term->end = ttl_ms > 0 ? msec_min(sent + msec_min(ttl_ms, NEVER), NEVER) : NEVER;
	/* A slow server starts counting late. Leave time for a renewal, which will tell. */
	if (!term->final && term->end < NEVER)
		term->end = msec_max(term->end, now + ttl_ms / 3);
	term->server_end = reply->server_wall_ms && term->end < NEVER
				   ? reply->server_wall_ms + term->end - now
				   : 0;
}

struct term term_begin(const struct reply *reply, msec_t sent, msec_t now, unsigned jitter)
{
	struct term term = { .start = sent, .jitter = jitter };
	msec_t ttl_ms = reply->lease_id || reply->token ? reply->ttl_ms : 0;

	term.final = !reply->renewable || reply->capped || ttl_ms <= 0;
	if (reply->expires_in_ms > 0) {
		ttl_ms = ttl_ms > 0 ? msec_min(ttl_ms, reply->expires_in_ms) : reply->expires_in_ms;
		term.final = true;
	}
	grant(&term, reply, ttl_ms, sent, now);
	return term;
}

void term_extend(struct term *term, const struct reply *reply, msec_t sent, msec_t now,
		 unsigned jitter)
{
	/* To a renewal, no time at all means that its last second has begun. */
	if (reply->ttl_ms <= 0) {
		term_finalise(term, now);
		return;
	}
	term->final =
		!reply->renewable || reply->capped || reply->ttl_ms < term->ttl_ms - PRECISION_MS;
	term->jitter = jitter;
	grant(term, reply, reply->ttl_ms, sent, now);
}

void term_finalise(struct term *term, msec_t now)
{
	term->final = true;
	term->granted_at = now;
}

void term_cut(struct term *term, msec_t now)
{
	term_finalise(term, now);
	term->end = msec_min(term->end, now);
}

void term_shorten(struct term *term, msec_t left_ms, msec_t now)
{
	msec_t lost = term->end - now - left_ms;

	if (term->end >= NEVER || lost <= 2 * PRECISION_MS)
		return;
	term->start -= lost;
	term->granted_at -= lost;
	term->end -= lost;
}

void term_catch_up(struct term *term, msec_t server_wall_ms, msec_t guess_ms, msec_t now)
{
	bool told = server_wall_ms && term->server_end;

	term_shorten(term, told ? term->server_end - server_wall_ms : term->end - now - guess_ms,
		     now);
}

msec_t term_limit(const struct term *term)
{
	return term && term->final ? term->end : NEVER;
}

msec_t term_renew_at(const struct term *term)
{
	msec_t granted = term->end - term->granted_at;

	if (term->final || term->end >= NEVER)
		return NEVER;
	return term->granted_at +
	       msec_max(granted / 2 - portion(granted / 10, term->jitter), SHORTEST_PAUSE_MS);
}

msec_t term_renew_by(const struct term *term)
{
	return term->end - term->ttl_ms / 4;
}

msec_t term_worn_at(const struct term *token)
{
	return term_limit(token) < NEVER ? token->start + (token->end - token->start) / 2 : NEVER;
}

msec_t term_to_outlast(const struct term *term, msec_t end)
{
	return end + msec_min(PRECISION_MS, (end - term->start) / 4);
}

msec_t schedule_replace_at(const struct term *lease, const struct term *token, struct margin margin)
{
	msec_t end = msec_min(term_limit(lease), term_limit(token));
	msec_t half_life = (end - lease->start) / 2, ahead = margin.rotate_before_ms, first, last;

	if (end >= NEVER)
		return NEVER;
	if (!ahead)
		ahead = msec_max(lease->ttl_ms / 3, margin.kill_timeout_ms + START_MS);
	ahead = msec_min(ahead, half_life);
	if (end == term_limit(lease))
		return end - msec_min(ahead + portion(ahead / 8, lease->jitter), half_life);

	/* All the leases of a token end together, so they are spread over the time left. */
	first = msec_max(token->granted_at, end - msec_min(2 * ahead, half_life));
	last = msec_max(end - ahead, first + (end - first) / 4);
	return last - portion(last - first, lease->jitter);
}

msec_t schedule_retry_ms(struct backoff backoff, unsigned failures, msec_t left_ms, unsigned jitter)
{
	msec_t pause = backoff.first_ms;

	while (failures-- > 1 && pause < backoff.max_ms)
		pause *= 2;
	pause = msec_min(pause, backoff.max_ms);
	/* Several more tries must fit in before the end. */
	if (left_ms > 0)
		pause = msec_min(pause, msec_max(left_ms / 3, 2 * SHORTEST_PAUSE_MS));
	return msec_max(pause - portion(pause / 2, jitter), 1);
}

msec_t schedule_refresh_ms(msec_t interval_ms, msec_t change_ms, bool recovered, unsigned jitter)
{
	msec_t pause = interval_ms - portion(recovered ? interval_ms : interval_ms / 10, jitter);

	return msec_max(change_ms > 0 ? msec_min(pause, change_ms) : pause, SHORTEST_PAUSE_MS);
}
