/* The class of a server's answer, and its cause in words that are safe to show. Pure. */
#pragma once

#include "backend/http/message.h"
#include "backend/provider/provider.h"

struct verdict {
	enum outcome outcome;
	enum reason reason;
	bool unsure; /* the server may have carried the request out all the same */
	bool quotes; /* the cause has the server's words, which may echo the request */
	msec_t retry_after_ms;
	char cause[320];
};

/* Replaces the whole verdict. */
void verdict_set(struct verdict *verdict, enum outcome outcome, const char *format, ...)
	PRINTF(3, 4);
void verdict_append(struct verdict *verdict, const char *format, ...) PRINTF(2, 3);

/* Judges what means the same from any server: no answer, 429, a redirect. False for the rest. */
bool verdict_from_transport(struct verdict *verdict, const struct http_response *response);
/* An answer that is not from `product`, such as a proxy's page. Its body is never quoted. */
void verdict_from_stranger(struct verdict *verdict, const struct http_response *response,
			   const char *product);

/*
 * Sets the cause to "`said` (`status`)", on one line. Servers echo what they were sent, so whatever
 * resembles a part of a string or number anywhere in `hidden` is left out.
 */
void verdict_quote(struct verdict *verdict, enum outcome outcome, const char *said, int status,
		   const json_t *hidden);

/* For a server whose errors are plain text. The first row that fits decides; a zeroed one ends. */
struct error_rule {
	int status;
	const char *words;
	enum outcome outcome;
};

/* An answer that fits no row is not from `product`. */
void verdict_from_words(struct verdict *verdict, const struct http_response *response,
			const struct error_rule *rules, const char *product, const char *token);
/* Such a server's answer to /v1/status/leader: OK or OUTAGE. */
void verdict_from_leader(struct verdict *verdict, const struct http_response *response,
			 const struct error_rule *rules, const char *product);
