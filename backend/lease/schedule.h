/* When to renew, replace and retry. Pure: time and chance come in as arguments. */
#pragma once

#include "backend/provider/provider.h"

/* A jitter is a number from 0 to JITTER_MAX. At 0, everything happens at its latest. */
#define JITTER_MAX 1000U

/* The life of a lease or a token, as far as it is known. */
struct term {
	msec_t start;      /* when it was asked for */
	msec_t granted_at; /* when `end` or `final` was last learnt */
	msec_t end;        /* NEVER if it has none */
	msec_t server_end; /* `end` by the server's wall clock, or 0 */
	msec_t ttl_ms;     /* the longest grant so far */
	unsigned jitter;
	bool final; /* no renewal can move `end` */
};

/* `reply` answers, at `now`, a call that was sent at `sent`. */
struct term term_begin(const struct reply *reply, msec_t sent, msec_t now, unsigned jitter);
void term_extend(struct term *term, const struct reply *reply, msec_t sent, msec_t now,
		 unsigned jitter);
/* No further renewal is possible; with term_cut(), it is also over. */
void term_finalise(struct term *term, msec_t now);
void term_cut(struct term *term, msec_t now);
/* The server says that no more than `left_ms` remain. */
void term_shorten(struct term *term, msec_t left_ms, msec_t now);
/* Allows for time that has passed unseen: what the server's clock shows, or else `guess_ms`. */
void term_catch_up(struct term *term, msec_t server_wall_ms, msec_t guess_ms, msec_t now);

/* The end that no renewal can move; NEVER if none is known, or for NULL. */
msec_t term_limit(const struct term *term);
/* NEVER if renewing is of no use. */
msec_t term_renew_at(const struct term *term);
/* A renewal that has not succeeded by then is in danger of coming too late. */
msec_t term_renew_by(const struct term *term);
/* From then on, a token is too near its limit to give new leases a fair life. */
msec_t term_worn_at(const struct term *token);
/* What a replacement must outlast to count as ending later than `end`. */
msec_t term_to_outlast(const struct term *term, msec_t end);

struct margin {
	msec_t rotate_before_ms; /* 0 for the default */
	msec_t kill_timeout_ms;
};

/* When to replace a lease ahead of its limit or its token's, or NEVER. `token` may be NULL. */
msec_t schedule_replace_at(const struct term *lease, const struct term *token,
			   struct margin margin);

struct backoff {
	msec_t first_ms, max_ms;
};

/* The pause after the given number of failures in a row, with `left_ms` to go until it is late. */
msec_t schedule_retry_ms(struct backoff backoff, unsigned failures, msec_t left_ms,
			 unsigned jitter);
/*
 * The pause between two reads of a plain value, which is due to change in `change_ms` (or 0).
 * Reads that have `recovered` did so together, and are scattered over the whole interval.
 */
msec_t schedule_refresh_ms(msec_t interval_ms, msec_t change_ms, bool recovered, unsigned jitter);
