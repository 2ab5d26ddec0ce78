/* One identity at one server: logs in when a fetch needs a token, and owns the tokens. */
#include "backend/lease/login.h"
#include "backend/base/log.h"

/* A denial is worth a new login once the token is this old, and then ever less often. */
#define OUTDATED_AFTER_MS (30 * SECOND)

static void step(struct timer *timer);

/* A task's own JWT or token changes while the task stays who it is. */
static char *login_identity(const struct server *server, json_t *auth, const char *scope, bool own)
{
	AUTO_JSON json_t *bare = json_copy(auth);
	struct buf text = { 0 };

	if (own)
		json_object_del(bare, "value");
	buf_add_str(&text, server->identity);
	json_write(&text, bare);
	buf_printf(&text, " %s %s", own ? "task" : "host", scope);
	return buf_take(&text);
}

struct login *login_new(struct server *server, uint64_t serial, json_t *auth, const char *scope,
			bool own)
{
	struct engine *engine = server->engine;
	struct login *login = NEW(struct login);

	login->engine = engine;
	login->server = server_ref(server);
	login->serial = serial;
	login->auth = json_incref(auth);
	login->scope = xstrdup(scope);
	login->own = own;
	login->identity = login_identity(server, auth, scope, own);
	login->state_key = login_identity(server, auth, "", true);
	TAILQ_INIT(&login->waiters);
	map_put(&engine->logins, &serial, sizeof(serial), login);
	return login;
}

static void unlist(struct login *login)
{
	struct engine *engine = login->engine;

	if (map_get_str(&engine->open_logins, login->identity) == login)
		map_remove_str(&engine->open_logins, login->identity);
	for (size_t i = 0; i < PROVIDER_KINDS; i++)
		if (engine->host_logins[i] == login)
			engine->host_logins[i] = NULL;
}

void login_free(struct login *login)
{
	request_cancel(&login->request);
	for (struct token *token = LIST_FIRST(&login->tokens), *next; token; token = next) {
		next = LIST_NEXT(token, link);
		token_free(token);
	}
	timer_cancel(&login->timer);
	unlist(login);
	map_remove(&login->engine->logins, &login->serial, sizeof(login->serial));
	server_release(login->server);
	json_decref(login->auth);
	free(login->identity);
	free(login->state_key);
	free(login->scope);
	free(login->task);
	free(login->error);
	free(login);
}

void login_wake(struct login *login)
{
	timer_set(&login->timer, timer_now(), step);
}

static void wake_tokens(struct login *login)
{
	struct token *token;

	LIST_FOREACH(token, &login->tokens, link)
		token_wake(token);
	login_wake(login);
}

void login_urge(struct login *login)
{
	engine_set_text(&login->error, NULL);
	login->futile = false;
	login->not_before = 0;
	login_wake(login);
}

void login_hurry(struct login *login, msec_t until)
{
	login->hurry_until = msec_max(login->hurry_until, until);
	if (timer_now() < until && login->not_before > timer_now() + HURRY_MS) {
		login->not_before = timer_now() + HURRY_MS;
		login_wake(login);
	}
}

static struct login_method method_of(const struct login *login)
{
	const struct login_method *method = provider_login_of(login->server->kind, login->auth);

	return method ? *method : (struct login_method){ 0 };
}

static void take_credential(struct login *login, json_t *auth)
{
	if (auth == login->auth || json_equal(auth, login->auth))
		return;
	json_decref(login->auth);
	login->auth = json_incref(auth);
	login->dirty = true;
	if (method_of(login).is_token && (login->current || login->request))
		login->recheck = login->wanted = true;
	login_urge(login);
}

static void keep_for_host(struct login *login)
{
	struct login **slot = &login->engine->host_logins[login->server->kind], *last = *slot;

	if (last == login)
		return;
	*slot = login;
	login->users++;
	if (last)
		login_release(last);
}

struct login *login_acquire(struct engine *engine, const struct source *source,
			    const char *owner_id, const char *task)
{
	const char *scope = source->own_login ? owner_id : engine->host.instance;
	AUTO_FREE char *identity = NULL;
	struct server *server;
	struct login *login;

	if (!source->server)
		return NULL;
	server = server_acquire(engine, source->server);
	server_tune(server, source->server);
	identity = login_identity(server, source->auth, scope, source->own_login);
	login = map_get_str(&engine->open_logins, identity);
	if (!login) {
		login = login_new(server, engine_serial(engine), source->auth, scope,
				  source->own_login);
		login->exclusive = source->own_login || engine->host.solitary;
		map_put_str(&engine->open_logins, identity, login);
	}
	server_release(server);
	if (login->own)
		engine_set_text(&login->task, task);
	take_credential(login, source->auth);
	if (!login->users++)
		wake_tokens(login);
	if (!login->exclusive)
		keep_for_host(login);
	return login;
}

void login_release(struct login *login)
{
	if (!login || --login->users)
		return;
	if (login->exclusive)
		login_close(login);
	wake_tokens(login);
}

void login_close(struct login *login)
{
	if (login->closed)
		return;
	login->users -= login->engine->host_logins[login->server->kind] == login;
	login->closed = true;
	login->wanted = login->outdated = false;
	unlist(login);
	if (login->request && !login->request->sent_tick)
		request_cancel(&login->request);
	login_save(login);
	wake_tokens(login);
}

void login_set_current(struct login *login, struct token *token)
{
	struct token *last = login->current;

	if (last == token)
		return;
	login->current = token;
	login->futile = false;
	login->dirty = true;
	if (last)
		token_wake(last);
	waiters_wake(&login->waiters);
	login_wake(login);
	if (last && login->observer)
		login->observer->token_changed(login->observer, token);
}

void login_observe(struct login *login, struct login_observer *observer)
{
	login->observer = observer;
	if (!observer)
		login_wake(login);
}

void login_await(struct login *login, struct waiter *waiter)
{
	waiter_join(waiter, &login->waiters);
}

struct token *login_token(struct login *login, msec_t outlast)
{
	struct token *token = login->current;
	msec_t now = timer_now();

	if (!token || now >= token->term.end || term_limit(&token->term) <= outlast)
		return NULL;
	/* Its renewal may be about to show that it is worn: likely if late, costly if replacing. */
	if (token->request && token->failures < 2 &&
	    (outlast > now || token->term.end - now < token->term.ttl_ms / 3)) {
		request_hurry(token->request);
		return NULL;
	}
	if (!login->recheck && now < token_worn_at(token))
		return token_can_spend(token, CALL_FETCH) ? token : NULL;
	if (!login->futile)
		return NULL;
	login->wanted = true;
	login_wake(login);
	return token_can_spend(token, CALL_FETCH) ? token : NULL;
}

void login_reject(struct login *login, struct token *token)
{
	if (token == login->current) {
		bool young = timer_now() - login->logged_in_at < login->server->backoff.max_ms;

		/* Tokens that are refused as soon as they come must not be issued in a loop. */
		login->rejections = young ? login->rejections + 1 : 0;
		if (login->rejections > 1)
			login->not_before =
				timer_now() +
				server_retry_ms(login->server, login->rejections - 1, NEVER, NULL);
		login_set_current(login, NULL);
	}
	/* A supplied token may only have been replaced in its file, and its leases live on. */
	if (token->supplied)
		token_doubt(token);
	else
		token_end(token);
}

bool login_outdate(struct login *login, const struct token *token, msec_t urged_at)
{
	msec_t since = msec_max(token->term.start, login->tried_at);
	msec_t pause = msec_min(OUTDATED_AFTER_MS << msec_min(login->outdatings, 8), HOUR);

	if (token->supplied || login->closed)
		return false;
	if (token != login->current || login->outdated)
		return true;
	/* Refused logins can lock a role out, so only a person's word is worth another. */
	if (since >= urged_at && (login->outcome == OUTCOME_DENIED || timer_now() < since + pause))
		return false;
	login->outdatings = since < urged_at ? 0 : login->outdatings + 1;
	login->outdated = login->wanted = true;
	login->not_before = msec_max(login->not_before, since + HURRY_MS);
	login_wake(login);
	return true;
}

void login_catch_up(struct login *login, msec_t server_wall_ms)
{
	struct token *token;

	LIST_FOREACH(token, &login->tokens, link) {
		struct term term = token->term;

		if (token->ended)
			continue;
		term_catch_up(&term, server_wall_ms, 0, timer_now());
		token->doubted = true;
		token_set_term(token, term);
	}
}

void login_resume(struct login *login)
{
	login->restored = false;
	login->unclaimed = !login->users;
	if (login->unclaimed && login->exclusive)
		login_close(login);
	wake_tokens(login);
}

static void pause_login(struct login *login, const struct reply *reply)
{
	msec_t end = login->current ? login->current->term.end : NEVER;
	msec_t pause = server_retry_ms(login->server, ++login->failures, end, reply);

	if (timer_now() < login->hurry_until)
		pause = msec_min(pause, msec_max(HURRY_MS, reply->retry_after_ms));
	login->not_before = timer_now() + pause;
}

static void login_failed(struct login *login, const struct reply *reply)
{
	/* An outage is the server's to log, and says nothing of whether a login can be repeated. */
	bool outage = reply->outcome == OUTCOME_OUTAGE;
	bool news = !outage && (!login->error || login->outcome == OUTCOME_OUTAGE);

	if (news && login->task)
		log_warn("task %s: %s", login->task, reply->error);
	else if (news)
		log_warn("%s", reply->error);
	pause_login(login, reply);
	login->outcome = reply->outcome;
	if (engine_set_text(&login->error, reply->error) || !login->futile)
		waiters_wake(&login->waiters);
	login->futile |= !outage;
}

/* The supplied token is still the same, and still worn. */
static void login_gained_nothing(struct login *login, const struct reply *reply)
{
	char left[CLOCK_TEXT_SIZE];

	if (!token_can_spend(login->current, CALL_FETCH) && !login->current->spenders) {
		login->outcome = OUTCOME_DENIED;
		engine_set_text(&login->error, TOKEN_SPENT);
		waiters_wake(&login->waiters);
	}
	if (!login->warned_end && !LIST_EMPTY(&login->current->leases) && login->current->uses)
		log_warn("the supplied %s token has a limited number of uses; its leases end "
			 "with it unless it is replaced",
			 provider_name(login->server->kind));
	else if (!login->warned_end && !LIST_EMPTY(&login->current->leases))
		log_warn("the supplied %s token ends in %s and cannot be renewed; its leases end "
			 "with it unless it is replaced",
			 provider_name(login->server->kind),
			 clock_format_duration(login->current->term.end - timer_now(), left));
	login->warned_end |= !LIST_EMPTY(&login->current->leases);
	pause_login(login, reply);
	if (!login->futile)
		waiters_wake(&login->waiters);
	login->futile = true;
}

static void login_succeeded(struct login *login, const struct request *request,
			    const struct reply *reply)
{
	const char *text = reply->token ? reply->token : "";
	struct token *token = token_find(login, text);
	msec_t now = timer_now();
	struct term term = term_begin(reply, request->sent_at, now, engine_jitter(login->engine));

	if (!token)
		token = token_new(login, text, term, reply->supplied || !*text);
	else if (term.end < NEVER && term.end > term_to_outlast(&token->term, token->term.end))
		token_set_term(token, term); /* whoever supplies it has renewed it */
	if (reply->uses_left) {
		token->uses_left = reply->uses_left;
		token->uses = msec_max(token->uses, reply->uses_left);
	}
	login->outcome = OUTCOME_OK;
	token->doubted = false;
	login->logged_in_at = now;
	if (request->call.auth == login->auth)
		login->recheck = false;
	else
		login->wanted = login->recheck;
	engine_set_text(&login->error, NULL);
	login_set_current(login, token);
	if (now >= token_worn_at(token)) {
		if (token->supplied)
			login_gained_nothing(login, reply);
		else
			pause_login(login, reply);
		login->futile = true;
		return;
	}
	login->failures = 0;
	login->futile = login->warned_end = false;
	waiters_wake(&login->waiters);
}

static void login_done(struct request *request, const struct reply *reply)
{
	struct login *login = request->context;

	login->request = NULL;
	login->wanted = false;
	login->tried_at = request->sent_at;
	if (login->outdated)
		waiters_wake(&login->waiters);
	login->outdated = false;
	login_state_update(login, reply);
	if (reply->outcome == OUTCOME_OK)
		login_succeeded(login, request, reply);
	else
		login_failed(login, reply);
	if (login->dirty)
		login_save(login);
	login_wake(login);
}

static bool login_prepare(struct request *request)
{
	struct login *login = request->context;

	json_decref(request->call.auth);
	request->call.auth = json_incref(login->auth);
	/* To look a token up spends a use of it. */
	if (login->current && login->current->supplied && login->current->uses)
		token_use(login->current, request);
	request->call.login_state = json_incref(login_state_get(login));
	return true;
}

static void login_outage(struct request *request, const char *error UNUSED)
{
	struct login *login = request->context;

	waiters_wake(&login->waiters);
}

static const struct request_ops login_ops = { login_prepare, login_outage, login_done, NULL };

/* With nobody trying, the last failure soon says nothing of the next try. */
static void forget_failure(struct login *login)
{
	if (!login->error && !login->futile)
		return;
	if (timer_now() < login->not_before + SECOND) {
		timer_set(&login->timer, login->not_before + SECOND, step);
		return;
	}
	engine_set_text(&login->error, NULL);
	login->futile = false;
}

static bool is_unused(const struct login *login)
{
	return !login->users && !login->observer && !login->request && !login->restored &&
	       LIST_EMPTY(&login->tokens);
}

static void step(struct timer *timer)
{
	struct login *login = container_of(timer, struct login, timer);
	msec_t due = login->not_before;

	if (is_unused(login)) {
		login_save(login); /* without a token, that removes it */
		login_free(login);
		return;
	}
	if (login->dirty)
		login_save(login);
	if (login->request || login->closed)
		return;
	if (!login->wanted && TAILQ_EMPTY(&login->waiters)) {
		forget_failure(login);
		return;
	}
	if (login->engine->expecting_records && method_of(login).keeps_state)
		return;
	if (login->current && !login->recheck && !login->outdated)
		due = msec_max(due, token_worn_at(login->current));
	if (due > timer_now()) {
		timer_set(timer, due, step);
		return;
	}
	login->request =
		request_new(login->server, CALL_LOGIN, &login_ops, login, login->task, NULL);
	login->request->call.auth = json_incref(login->auth);
	login->request->may_mint = true;
	request_submit(login->request, REQUEST_TOKEN, 0, login->failures);
}
