#include "backend/provider/remote.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"
#include "backend/base/text.h"
#include "backend/provider/credential.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define READ_TIMEOUT (10 * SECOND)
#define RECENT (3 * SECOND)
#define NEEDS_OWN_LOGIN "a sandboxed task needs a login of its own"

struct credential_read {
	struct job job;
	struct remote_call *rc; /* NULL once nobody waits */
	char *path;
	struct buf text;
	bool failed, recent;
	struct err err;
};

struct other_request {
	struct http_request request; /* its strings are its own */
	struct remote_call *rc;
	void (*answered)(struct remote_call *rc, const struct http_response *response);
};

void remote_init(struct remote *remote, const struct provider_ops *ops,
		 const struct provider_type *type, json_t *server)
{
	remote->provider.ops = ops;
	remote->type = type;
	cluster_init(&remote->cluster, server);
}

void remote_free(struct remote *remote)
{
	cluster_free(&remote->cluster);
	if (remote->other_hosts)
		http_client_free(remote->other_hosts);
}

static void other_request_free(struct other_request *other)
{
	if (!other)
		return;
	http_cancel(&other->request);
	free((char *)other->request.address);
	free((char *)other->request.target);
	free((char *)other->request.body);
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		free((char *)other->request.headers[i]);
	free(other);
}

static void run_next(struct timer *timer)
{
	struct remote_call *rc = container_of(timer, struct remote_call, timer);

	rc->next(rc);
}

struct remote_call *remote_start(struct provider *provider, struct call *call, size_t size,
				 remote_step *first)
{
	struct remote_call *rc = xcalloc(1, size);

	rc->remote = container_of(provider, struct remote, provider);
	rc->login = provider_login(rc->remote->type, json_get_str(call->auth, "method"));
	rc->call = call;
	rc->next = first;
	TAILQ_INIT(&rc->followers);
	timer_set(&rc->timer, timer_now(), run_next);
	call->in_flight = rc;
	return rc;
}

static void remote_call_free(struct remote_call *rc)
{
	remote_dismiss(rc, NULL);
	if (rc->leader)
		TAILQ_REMOVE(&rc->leader->followers, rc, link);
	if (rc->reading)
		rc->reading->rc = NULL;
	if (rc->release)
		rc->release(rc);
	timer_cancel(&rc->timer);
	cluster_request_reset(&rc->request);
	other_request_free(rc->other);
	buf_free(&rc->credential.text);
	json_decref(rc->reply.value);
	json_decref(rc->reply.login_state);
	free(rc->heard);
	free(rc);
}

/* What an error says before its cause. */
static void describe(struct buf *out, const struct remote_call *rc)
{
	static const char *const actions[] = {
		[CALL_LOGIN] = "login",     [CALL_TOKEN_RENEW] = "token renewal",
		[CALL_RENEW] = "renew",     [CALL_TOKEN_REVOKE] = "token revocation",
		[CALL_REVOKE] = "revoke",   [CALL_PROBE] = "probe",
		[CALL_CONFIRM] = "confirm",
	};
	const struct call *call = rc->call;
	const char *subject = NULL;

	if (call->op == CALL_LOGIN)
		subject = json_get_str(call->auth, "method");
	else if (call->op == CALL_FETCH || call->lease_id)
		subject = call->query ? call->query->path : call->lease_id;
	buf_printf(out, "%s %s", rc->remote->type->name,
		   call->op == CALL_FETCH && call->query ? query_verb(call->query->kind)
							 : actions[call->op]);
	if (subject && *subject) {
		buf_add_str(out, call->op == CALL_LOGIN ? " by " : " ");
		text_add_printable(out, subject);
	}
	buf_add_str(out, ": ");
}

void remote_finish(struct remote_call *rc)
{
	AUTO_BUF struct buf error = { 0 };

	rc->reply.outcome = rc->verdict.outcome;
	rc->reply.retry_after_ms = rc->verdict.retry_after_ms;
	if (rc->reply.outcome != OUTCOME_OK) {
		size_t cause_at;

		describe(&error, rc);
		cause_at = error.len;
		text_add_printable(&error, rc->verdict.cause);
		rc->reply.error = buf_str(&error);
		rc->reply.cause = rc->reply.error + cause_at;
		rc->reply.reason = rc->verdict.reason;
	}
	rc->call->in_flight = NULL;
	rc->call->done(rc->call, &rc->reply);
	remote_call_free(rc);
}

void remote_cancel(struct provider *provider UNUSED, struct call *call)
{
	if (call->in_flight)
		remote_call_free(call->in_flight);
	call->in_flight = NULL;
}

void remote_log_in(struct remote_call *rc)
{
	const char *method = json_get_str(rc->call->auth, "method");

	if (rc->remote->cluster.sandboxed && !(rc->login && rc->login->in_sandbox)) {
		remote_fail(rc, OUTCOME_DENIED, NEEDS_OWN_LOGIN);
	} else if (rc->login) {
		rc->login->start(rc);
	} else if (method && !streq(method, "none")) {
		remote_fail(rc, OUTCOME_DENIED, "no such auth method");
	} else {
		rc->reply.token = "";
		rc->reply.supplied = true;
		remote_finish(rc);
	}
}

bool remote_token_stands_in(const struct remote_call *rc, const char *token)
{
	return token && str_after(token, PROVIDER_STAND_IN) && !rc->remote->cluster.sandboxed;
}

bool remote_refuses_token(struct remote_call *rc, const char *token)
{
	if (rc->call->op != CALL_LOGIN && remote_token_stands_in(rc, token))
		return false;
	if (token && *token ? credential_is_token(token) : !rc->remote->cluster.sandboxed)
		return false;
	remote_fail(rc, OUTCOME_DENIED, "%s",
		    token && *token ? "the token holds characters that no token has"
				    : NEEDS_OWN_LOGIN);
	return true;
}

static void run_read(struct job *job)
{
	struct credential_read *read = container_of(job, struct credential_read, job);
	/* Without O_NONBLOCK, a FIFO that nobody writes would keep this thread for ever. */
	AUTO_CLOSE int fd = path_open(read->path, O_RDONLY | O_NONBLOCK, 0, &read->err);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0) {
		read->failed = true;
		if (fd >= 0)
			err_sys(&read->err, "%s", read->path);
		return;
	}
	read->recent = llabs(clock_wall() / SECOND - info.st_mtime) <= RECENT / SECOND;
	read->failed =
		file_read_fd(fd, read->path, LIMIT_CREDENTIAL_BYTES, &read->text, &read->err) < 0;
}

static void examine_credential(struct remote_call *rc)
{
	struct credential *credential = &rc->credential;

	credential_trim(&credential->text);
	if (!credential->text.len)
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s is empty", credential->source);
	else if (strlen(credential->text.data) != credential->text.len)
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s is not text", credential->source);
}

static void finish_read(struct job *job)
{
	struct credential_read *read = container_of(job, struct credential_read, job);
	struct remote_call *rc = read->rc;

	if (rc) {
		rc->reading = NULL;
		timer_cancel(&rc->timer);
		buf_add(&rc->credential.text, buf_str(&read->text), read->text.len);
		rc->credential.recent = read->recent;
		if (read->failed)
			verdict_set(&rc->verdict,
				    read->err.code == EPERM ? OUTCOME_DENIED : OUTCOME_TRANSIENT,
				    "%s", read->err.text);
		else
			examine_credential(rc);
		if (read->failed && read->err.code == ENOENT)
			rc->verdict.reason = REASON_NO_FILE;
		rc->next(rc);
	}
	buf_free(&read->text);
	free(read->path);
	free(read);
}

static void give_up_reading(struct timer *timer)
{
	struct remote_call *rc = container_of(timer, struct remote_call, timer);

	rc->reading->rc = NULL;
	rc->reading = NULL;
	verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "reading %s does not end",
		    rc->credential.source);
	rc->next(rc);
}

void remote_read_credential(struct remote_call *rc, const char *file, const char *value,
			    remote_step *next)
{
	buf_free(&rc->credential.text);
	rc->credential = (struct credential){ .source = file ? file : "the token given" };
	rc->verdict = (struct verdict){ .outcome = OUTCOME_OK };
	rc->next = next;
	if (file && !rc->remote->cluster.sandboxed) {
		rc->reading = NEW(struct credential_read);
		rc->reading->job = (struct job){ .run = run_read, .done = finish_read };
		rc->reading->rc = rc;
		rc->reading->path = xstrdup(file);
		timer_set(&rc->timer, timer_now() + READ_TIMEOUT, give_up_reading);
		job_submit(JOB_READ, &rc->reading->job);
		return;
	}
	if (file) {
		verdict_set(&rc->verdict, OUTCOME_DENIED,
			    "a sandboxed task cannot name a host file");
	} else {
		buf_add_str(&rc->credential.text, value ? value : "");
		examine_credential(rc);
	}
	next(rc);
}

bool remote_has_token(const struct remote_call *rc)
{
	return json_get_str(rc->call->auth, "file") || json_get_str(rc->call->auth, "value");
}

void remote_read_token(struct remote_call *rc, remote_step *next)
{
	const char *value = json_get_str(rc->call->auth, "value");

	remote_read_credential(rc, value ? NULL : json_get_str(rc->call->auth, "file"), value,
			       next);
}

static void on_other_response(struct http_request *request, const struct http_response *response)
{
	struct other_request *other = container_of(request, struct other_request, request);
	void (*answered)(struct remote_call *, const struct http_response *) = other->answered;
	struct remote_call *rc = other->rc;

	if (response->failure != HTTP_ANSWERED)
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s: %s", request->address,
			    response->error);
	else if (response->status / 100 != 2)
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s: refused (%d)", request->address,
			    response->status);
	else
		rc->verdict = (struct verdict){ .outcome = OUTCOME_OK };
	if (rc->verdict.outcome != OUTCOME_OK)
		rc->verdict.reason = REASON_OTHER_HOST;
	rc->other = NULL;
	other_request_free(other);
	answered(rc, response);
}

void remote_ask_other_host(struct remote_call *rc, const struct http_request *request,
			   void (*answered)(struct remote_call *, const struct http_response *))
{
	struct remote *remote = rc->remote;
	struct other_request *other;

	if (remote->cluster.sandboxed) {
		remote_fail(rc, OUTCOME_DENIED, "a sandboxed task cannot ask another host");
		return;
	}
	if (!remote->other_hosts)
		remote->other_hosts = http_client_new(&(struct http_tls){ 0 });
	rc->other = other = NEW(struct other_request);
	*other = (struct other_request){ *request, rc, answered };
	other->request.address = xstrdup(request->address);
	other->request.target = xstrdup(request->target);
	other->request.body = xstrdup(request->body);
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		other->request.headers[i] = xstrdup(request->headers[i]);
	other->request.done = on_other_response;
	http_send(remote->other_hosts, &other->request);
}

bool remote_lead(struct remote_call *rc, const char *topic, remote_step *next)
{
	free(rc->heard);
	rc->heard = NULL;
	rc->leader = map_get_str(&rc->remote->leaders, topic);
	if (rc->leader) {
		rc->next = next;
		TAILQ_INSERT_TAIL(&rc->leader->followers, rc, link);
		return false;
	}
	rc->leading = xstrdup(topic);
	map_put_str(&rc->remote->leaders, topic, rc);
	return true;
}

void remote_dismiss(struct remote_call *rc, const struct verdict *news)
{
	struct remote_call *follower;

	if (!rc->leading)
		return;
	map_remove_str(&rc->remote->leaders, rc->leading);
	free(rc->leading);
	rc->leading = NULL;
	while ((follower = TAILQ_FIRST(&rc->followers))) {
		TAILQ_REMOVE(&rc->followers, follower, link);
		follower->leader = NULL;
		if (news) {
			follower->heard = NEW(struct verdict);
			*follower->heard = *news;
		}
		timer_set(&follower->timer, timer_now(), run_next);
	}
}
