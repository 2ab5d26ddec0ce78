/* A token lives while it is its login's current one or owns a lease, which would die with it. */
#include "backend/base/log.h"
#include "backend/lease/login.h"

static void step(struct timer *timer);

struct token *token_new(struct login *login, const char *text, struct term term, bool supplied)
{
	struct token *token = NEW(struct token);

	token->login = login;
	token->text = xstrdup(text);
	token->term = term;
	token->supplied = supplied;
	LIST_INSERT_HEAD(&login->tokens, token, link);
	if (!login->restored)
		token_wake(token);
	return token;
}

struct token *token_find(const struct login *login, const char *text)
{
	struct token *token;

	LIST_FOREACH(token, &login->tokens, link)
		if (!token->ended && streq(token->text, text))
			return token;
	return NULL;
}

void token_free(struct token *token)
{
	request_cancel(&token->request);
	server_count_revocation(token->login->server, &token->revocation, false, false);
	timer_cancel(&token->timer);
	LIST_REMOVE(token, link);
	free(token->text);
	free(token);
}

bool token_to_be_revoked(const struct token *token)
{
	return token->login->closed && !token->supplied && !token->ended;
}

static bool revocation_is_due(const struct token *token)
{
	size_t own_requests = token->request != NULL;

	return token_to_be_revoked(token) && LIST_EMPTY(&token->leases) &&
	       token->requests <= own_requests;
}

static void count_revocation(struct token *token)
{
	server_count_revocation(token->login->server, &token->revocation, revocation_is_due(token),
				token->login->unclaimed && token->tried);
}

void token_wake(struct token *token)
{
	count_revocation(token);
	timer_set(&token->timer, timer_now(), step);
}

void token_doubt(struct token *token)
{
	token->doubted = true;
	token_wake(token);
}

void token_note_twins(struct token *token)
{
	token->has_twins = true;
}

void token_attach(struct token *token, struct token_user *user)
{
	LIST_INSERT_HEAD(&token->leases, user, link);
}

void token_detach(struct token *token, struct token_user *user)
{
	LIST_REMOVE(user, link);
	if (LIST_EMPTY(&token->leases))
		token_wake(token);
}

msec_t token_worn_at(const struct token *token)
{
	int64_t left = token->uses_left - token->spenders;

	if (left < token->uses && token->uses && left <= msec_max(token->uses / 2, CALL_MOST_USES))
		return 0;
	return term_worn_at(&token->term);
}

bool token_can_spend(const struct token *token, enum call_op op)
{
	const struct token_user *first = LIST_FIRST(&token->leases);

	if (!token->uses || token->ended ||
	    token->uses_left > ((int64_t)token->spenders + 1) * CALL_MOST_USES)
		return true;
	/* Nothing would end with it that is not meant to. */
	return !token->spenders && (!first || (op == CALL_REVOKE && !LIST_NEXT(first, link)));
}

static enum spend may_spend(const struct token *token, enum call_op op)
{
	return token_can_spend(token, op) ? SPEND_NOW : token->spenders ? SPEND_LATER : SPEND_NEVER;
}

static void reserve_uses(struct token *token)
{
	token->spenders++;
	if (token->uses)
		login_save(token->login);
}

static void settle_uses(struct token *token, unsigned spent)
{
	token->spenders--;
	if (!token->uses)
		return;
	token->uses_left -= spent;
	token->login->dirty = true;
	waiters_wake(&token->login->waiters);
	login_wake(token->login);
	token_wake(token);
}

static msec_t age(const struct token *token, msec_t at)
{
	return token->supplied ? NEVER : at - token->term.start;
}

static void release(struct token *token)
{
	if (!--token->requests)
		token_wake(token);
}

void token_use(struct token *token, struct request *request)
{
	static const struct token_ops ops = { may_spend, reserve_uses, settle_uses, age, release };

	request_set_token(request, token, &ops);
	request->call.token = token->text;
	json_decref(request->call.auth);
	request->call.auth = json_incref(token->login->auth);
	token->requests++;
}

void token_set_term(struct token *token, struct term term)
{
	bool limit_moved = term_limit(&term) != term_limit(&token->term);
	msec_t beyond = limit_moved ? INT64_MIN : msec_min(term.end, token->term.end);
	struct token_user *user;

	token->term = term;
	LIST_FOREACH(user, &token->leases, link)
		user->term_changed(user, beyond);
	token->login->dirty = true;
	login_wake(token->login);
	token_wake(token);
}

void token_end(struct token *token)
{
	struct term term = token->term;

	if (token->ended)
		return;
	token->ended = true;
	term_cut(&term, timer_now());
	token_set_term(token, term);
	request_cancel(&token->request);
	if (token->login->current == token)
		login_set_current(token->login, NULL);
}

static void renew_done(struct request *request, const struct reply *reply)
{
	struct token *token = request->context;
	struct login *login = token->login;
	struct term term = token->term;
	msec_t now = timer_now();

	token->request = NULL;
	/* Fetches may be waiting for this answer: see login_token(). */
	if (token == login->current)
		waiters_wake(&login->waiters);
	switch (reply->outcome) {
	case OUTCOME_OK:
		term_extend(&term, reply, request->sent_at, now, engine_jitter(login->engine));
		break;
	case OUTCOME_GONE:
	case OUTCOME_BAD_TOKEN:
		log_warn("%s", reply->error);
		token_end(token);
		return;
	case OUTCOME_OUTAGE:
	case OUTCOME_TRANSIENT:
		if (reply->outcome == OUTCOME_TRANSIENT && !token->failures)
			log_warn("%s", reply->error);
		token->not_before =
			now + server_retry_ms(login->server, ++token->failures, term.end, reply);
		token_wake(token);
		return;
	default:
		term_finalise(&term, now);
	}
	token->doubted = false;
	token->failures = 0;
	token->not_before = 0;
	token_set_term(token, term);
}

static void renew_outage(struct request *request, const char *error UNUSED)
{
	struct token *token = request->context;

	if (token == token->login->current)
		waiters_wake(&token->login->waiters);
}

static msec_t renew_slack(const struct request *request)
{
	const struct token *token = request->context;

	if (token->doubted || !TAILQ_EMPTY(&token->login->waiters))
		return 0;
	return term_renew_by(&token->term) - timer_now();
}

static const struct request_ops renew_ops = { NULL, renew_outage, renew_done, renew_slack };

static void give_up(struct login *login, size_t leases, const char *error)
{
	login->engine->unrevoked += leases;
	if (!login->warned_revoke)
		log_warn("leases that cannot be revoked are left to run out: %s", error);
	login->warned_revoke = true;
}

void token_abandon_lease(struct token *token, bool outlives_token, const char *error)
{
	if (token_to_be_revoked(token) && !outlives_token)
		token->abandoned++;
	else
		give_up(token->login, 1, error);
}

static void revoke_done(struct request *request, const struct reply *reply)
{
	struct token *token = request->context;

	token->request = NULL;
	token->failures = token->tried ? token->failures + 1 : 1;
	token->tried = true;
	if (reply_is_transient(reply)) {
		token->not_before = timer_now() +
				    server_retry_ms(request->server, token->failures, NEVER, reply);
		return;
	}
	if (!reply_is_gone(reply) && token->abandoned)
		give_up(token->login, token->abandoned, reply->error);
	token_end(token);
}

static void revoke_outage(struct request *request, const char *error UNUSED)
{
	struct token *token = request->context;

	token->tried = true;
	count_revocation(token);
}

static const struct request_ops revoke_ops = { .outage = revoke_outage, .done = revoke_done };

static void revoke_token(struct token *token)
{
	token->request = request_new(token->login->server, CALL_TOKEN_REVOKE, &revoke_ops, token,
				     token->login->task, NULL);
	token_use(token, token->request);
	request_submit(token->request, REQUEST_REVOKE, timer_now() + REVOKE_WITHIN_MS,
		       token->tried ? token->failures : 0);
}

static msec_t renew_at(const struct token *token)
{
	const struct login *login = token->login;

	if (LIST_EMPTY(&token->leases) && (token != login->current || !login->users))
		return NEVER;
	return token->doubted && *token->text ? 0 : term_renew_at(&token->term);
}

static bool is_unused(const struct token *token)
{
	const struct login *login = token->login;

	if (token->requests || !LIST_EMPTY(&token->leases))
		return false;
	if (token->ended)
		return true;
	/* One that serves a single task is remembered, to be revoked with that task. */
	if (!token->supplied && (login->exclusive || login->closed))
		return false;
	if (token != login->current)
		return true;
	return !login->users && (token->supplied || token->term.end >= NEVER);
}

static void step(struct timer *timer)
{
	struct token *token = container_of(timer, struct token, timer);
	struct login *login = token->login;
	bool revoke;
	msec_t due;

	if (timer_now() >= token->term.end || (token->uses && token->uses_left <= 0))
		token_end(token);
	if (is_unused(token)) {
		if (login->current == token)
			login_set_current(login, NULL);
		login->dirty = true;
		login_wake(login);
		token_free(token);
		return;
	}
	if (token->ended)
		return;
	revoke = revocation_is_due(token);
	if (revoke && token->request && token->request->call.op != CALL_TOKEN_REVOKE)
		request_cancel(&token->request);
	due = revoke && !token->tried ? 0
				      : msec_max(token->not_before, revoke ? 0 : renew_at(token));
	if (token->request || due > timer_now()) {
		timer_set(timer, msec_min(token->term.end, token->request ? NEVER : due), step);
		return;
	}
	timer_set(timer, token->term.end, step);
	if (revoke) {
		revoke_token(token);
		return;
	}
	token->request =
		request_new(login->server, CALL_TOKEN_RENEW, &renew_ops, token, login->task, NULL);
	token_use(token, token->request);
	request_submit(token->request, REQUEST_TOKEN, token->doubted ? 0 : token->term.end,
		       token->failures);
}
