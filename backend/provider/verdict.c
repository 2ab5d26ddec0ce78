#include "backend/provider/verdict.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_QUOTE 220
/* An echo may be quoted, split or cut, so this many characters in common are enough. */
#define ECHO_LEN 6

/* Words that servers' errors are made of. To mask one would only tell that a secret has it. */
static const char vocabulary[] =
	" a address against algorithm allowed already alternate an and any argument at authority "
	"backend be been before beyond by cannot certificate character characters client common "
	"configuration configured connection constraint contain could create database decode "
	"decoding default denied does domain duration email empty encoded error exceeds exist "
	"exists "
	"expected expired failed field for format found from generate given greater has identity "
	"in "
	"input invalid ip is issuer key larger length longer malformed match maximum minimum "
	"missing "
	"must name names namespace no not number of on operation or parameter parameters parse "
	"parsing password path permission permitted policies policy principal principals private "
	"provided public request requested required requires role secret serial server service "
	"should signature signing specified string subject supplied supported than that the this "
	"to "
	"token type unable unexpected unknown unsupported username valid validate validating "
	"validation value values verify version was when with without ";

struct quote {
	char text[LONGEST_QUOTE + 1];
	bool masked[LONGEST_QUOTE];
	bool prose[LONGEST_QUOTE]; /* only a whole value's echo is masked there */
	size_t len;
};

void verdict_set(struct verdict *verdict, enum outcome outcome, const char *format, ...)
{
	va_list arguments;

	*verdict = (struct verdict){ .outcome = outcome };
	va_start(arguments, format);
	vsnprintf(verdict->cause, sizeof(verdict->cause), format, arguments);
	va_end(arguments);
}

void verdict_append(struct verdict *verdict, const char *format, ...)
{
	size_t len = strlen(verdict->cause);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(verdict->cause + len, sizeof(verdict->cause) - len, format, arguments);
	va_end(arguments);
}

bool verdict_from_transport(struct verdict *verdict, const struct http_response *response)
{
	static const enum reason reasons[] = {
		[HTTP_BROKEN] = REASON_UNREACHABLE,
		[HTTP_NO_CONNECTION] = REASON_NO_CONNECTION,
		[HTTP_NO_SUCH_HOST] = REASON_NO_SUCH_HOST,
		[HTTP_TLS] = REASON_TLS,
		[HTTP_UNTRUSTED] = REASON_UNTRUSTED,
		[HTTP_WRONG_NAME] = REASON_WRONG_NAME,
		[HTTP_CERT_NEEDED] = REASON_CERT_NEEDED,
		[HTTP_NOT_TLS] = REASON_NOT_TLS,
		[HTTP_TIMED_OUT] = REASON_TIMEOUT,
	};

	if (response->failure == HTTP_TOO_LARGE) {
		verdict_set(verdict, OUTCOME_FAILED, "%s", response->error);
		verdict->unsure = true;
	} else if (response->failure == HTTP_WITHHELD) {
		verdict_set(verdict, OUTCOME_DENIED, "%s", response->error);
		verdict->reason = REASON_FORCED_TOKEN;
	} else if (response->failure != HTTP_ANSWERED) {
		verdict_set(verdict, OUTCOME_OUTAGE, "%s", response->error);
		verdict->reason = reasons[response->failure];
		verdict->unsure = response->sent;
	} else if (response->status == 429) {
		verdict_set(verdict, OUTCOME_TRANSIENT,
			    "the server's rate limit was exceeded (429)");
		verdict->reason = REASON_THROTTLED;
		verdict->retry_after_ms = http_retry_after(response);
	} else if (response->status == 414 || response->status == 431) {
		verdict_set(verdict, OUTCOME_DENIED, "the path or the token is too long (%d)",
			    response->status);
	} else if (response->status / 100 == 3) {
		verdict_set(verdict, OUTCOME_OUTAGE, "a redirect that is not safe to follow (%d)",
			    response->status);
		verdict->reason = REASON_STRANGER;
	} else {
		return false;
	}
	return true;
}

void verdict_from_stranger(struct verdict *verdict, const struct http_response *response,
			   const char *product)
{
	bool expects_tls = strstr(buf_str(&response->body), "HTTP request to an HTTPS server");

	if (expects_tls)
		verdict_set(verdict, OUTCOME_OUTAGE, "the server expects https:// (%d)",
			    response->status);
	else
		verdict_set(verdict, OUTCOME_OUTAGE,
			    "the answer is not %s's, but perhaps a proxy's (%d)", product,
			    response->status);
	verdict->reason = expects_tls ? REASON_EXPECTS_TLS : REASON_STRANGER;
	verdict->unsure = response->status / 100 != 4 && response->status != 503;
	verdict->retry_after_ms = http_retry_after(response);
}

/* Go's lists of errors come as "2 errors occurred:\n\t* one\n\t* two\n\n". */
static void flatten(struct quote *quote, const char *said)
{
	const char *list = strstr(said, " occurred:\n\t* ");

	if (list && isdigit((unsigned char)*said) && list - said < 12)
		said = strchr(list, '*') + 2;
	for (; *said && quote->len < LONGEST_QUOTE; said++) {
		unsigned char byte = (unsigned char)*said;

		if (str_after(said, "\n\t* ")) {
			quote->text[quote->len++] = ';';
			said += 2;
		} else if (byte > ' ') {
			quote->text[quote->len++] = (char)(byte < 0x7f ? byte : '?');
		} else if (quote->len && quote->text[quote->len - 1] != ' ') {
			quote->text[quote->len++] = ' ';
		}
	}
	while (quote->len && quote->text[quote->len - 1] == ' ')
		quote->text[--quote->len] = '\0';
}

static bool stands_alone(const struct quote *quote, size_t at, size_t len)
{
	return (at == 0 || !isalnum((unsigned char)quote->text[at - 1])) &&
	       !isalnum((unsigned char)quote->text[at + len]);
}

/* A word between spaces, or before punctuation. One in quotes, or part of a name, is not prose. */
static void find_prose(struct quote *quote)
{
	for (size_t at = 0, len; at < quote->len; at += len + 1) {
		const char *word = quote->text + at;
		size_t letters;
		AUTO_FREE char *spaced = NULL;

		len = strcspn(word, " ");
		letters = len - (len && strchr(",.:;", word[len - 1]));
		spaced = xasprintf(" %.*s ", (int)letters, word);
		if (!strcasestr(vocabulary, spaced))
			continue;
		memset(quote->prose + at - !!at, true, !!at + len + (at + len < quote->len));
	}
}

static void mask_text(struct quote *quote, const char *text, size_t text_len)
{
	AUTO_FREE char *secret = xmemdup(text, text_len);

	for (size_t i = 0; i < text_len; i++) {
		unsigned char byte = (unsigned char)secret[i];

		secret[i] = (char)(byte <= ' ' ? ' ' : byte < 0x7f ? tolower(byte) : '?');
	}
	for (size_t at = 0; at + ECHO_LEN <= quote->len; at++) {
		char piece[ECHO_LEN];

		for (size_t i = 0; i < ECHO_LEN; i++)
			piece[i] = (char)tolower((unsigned char)quote->text[at + i]);
		if (memmem(secret, text_len, piece, ECHO_LEN))
			for (size_t i = at; i < at + ECHO_LEN; i++)
				quote->masked[i] |= !quote->prose[i];
	}
	for (size_t at = 0; text_len && at + text_len <= quote->len; at++)
		if (strncasecmp(quote->text + at, secret, text_len) == 0 &&
		    stands_alone(quote, at, text_len))
			memset(quote->masked + at, true, text_len);
}

static void mask(struct quote *quote, json_t *hidden)
{
	AUTO_BUF struct buf written = { 0 };
	const char *key;
	json_t *member;
	size_t index;

	json_array_foreach(hidden, index, member)
		mask(quote, member);
	json_object_foreach(hidden, key, member)
		mask(quote, member);
	if (json_is_string(hidden))
		mask_text(quote, json_string_value(hidden), json_string_length(hidden));
	/* And as it was sent, with its escapes. */
	if (json_is_string(hidden) || json_is_number(hidden)) {
		json_write(&written, hidden);
		mask_text(quote, written.data, written.len);
	}
}

void verdict_quote(struct verdict *verdict, enum outcome outcome, const char *said, int status,
		   const json_t *hidden)
{
	struct quote quote = { 0 };
	AUTO_BUF struct buf shown = { 0 };

	flatten(&quote, said);
	find_prose(&quote);
	mask(&quote, (json_t *)hidden);
	for (size_t at = 0; at < quote.len; at++) {
		if (!quote.masked[at])
			buf_add_char(&shown, quote.text[at]);
		else if (at == 0 || !quote.masked[at - 1])
			buf_add_str(&shown, "[hidden]");
	}
	verdict_set(verdict, outcome, "%.*s (%d)", LONGEST_QUOTE,
		    shown.len ? shown.data : "the server gave no reason", status);
	verdict->quotes = true;
	explicit_bzero(&quote, sizeof(quote));
}

void verdict_from_words(struct verdict *verdict, const struct http_response *response,
			const struct error_rule *rules, const char *product, const char *token)
{
	const char *said = buf_str(&response->body);
	AUTO_JSON json_t *hidden = json_text(token);
	bool plain = !strchr("<{", said[strspn(said, " \t\r\n")]) && !strstr(said, "HTTPS server");

	for (const struct error_rule *rule = rules; plain && rule->words; rule++) {
		if (rule->status == response->status && strstr(said, rule->words)) {
			verdict_quote(verdict, rule->outcome, said, response->status, hidden);
			if (rule->outcome == OUTCOME_OUTAGE)
				verdict->reason = REASON_NO_LEADER;
			return;
		}
	}
	verdict_from_stranger(verdict, response, product);
}

void verdict_from_leader(struct verdict *verdict, const struct http_response *response,
			 const struct error_rule *rules, const char *product)
{
	AUTO_JSON json_t *leader = response->status == 200 ? http_json(response) : NULL;

	if (json_is_string(leader)) {
		verdict_set(verdict, json_string_length(leader) ? OUTCOME_OK : OUTCOME_OUTAGE,
			    "No cluster leader");
		verdict->reason = REASON_NO_LEADER;
	} else if (!verdict_from_transport(verdict, response)) {
		verdict_from_words(verdict, response, rules, product, NULL);
	}
	/* A Nomad task's socket refuses whatever has no token, but it is there to refuse. */
	if (verdict->outcome == OUTCOME_DENIED || verdict->reason == REASON_THROTTLED)
		verdict->outcome = OUTCOME_OK;
	else if (verdict->outcome != OUTCOME_OK)
		verdict->outcome = OUTCOME_OUTAGE;
}
