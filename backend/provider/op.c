#include "backend/provider/op.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/path.h"
#include "backend/base/text.h"
#include "backend/provider/credential.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define CREDENTIAL_LIMIT (64 * 1024UL)
#define READ_TIMEOUT (10 * SECOND)
#define RECENT (3 * SECOND)

struct op_read {
	struct job job;
	struct op *op; /* NULL once nobody waits */
	char *path;
	struct buf text;
	bool failed, recent;
	struct err err;
};

void remote_init(struct remote *remote, const struct provider_ops *ops, const char *name,
		 json_t *server, unsigned connections_per_lane)
{
	remote->provider.ops = ops;
	remote->name = name;
	remote->sandboxed = json_get_bool(server, "sandboxed");
	cluster_init(&remote->cluster, server, connections_per_lane);
}

static void run_next(struct timer *timer)
{
	struct op *op = container_of(timer, struct op, timer);

	op->next(op);
}

struct op *op_start(struct remote *remote, struct call *call, size_t size, op_step *first)
{
	struct op *op = xcalloc(1, size);

	op->remote = remote;
	op->call = call;
	op->next = first;
	TAILQ_INIT(&op->followers);
	timer_set(&op->timer, timer_now(), run_next);
	call->in_flight = op;
	return op;
}

static void op_free(struct op *op)
{
	op_dismiss(op, NULL);
	if (op->leader)
		TAILQ_REMOVE(&op->leader->followers, op, link);
	if (op->reading)
		op->reading->op = NULL;
	if (op->release)
		op->release(op);
	timer_cancel(&op->timer);
	exchange_reset(&op->exchange);
	buf_free(&op->credential.text);
	json_decref(op->reply.value);
	json_decref(op->reply.memo);
	free(op->heard);
	free(op);
}

/* What an error says before its cause. */
static void describe(struct buf *out, const struct op *op)
{
	static const char *const actions[] = {
		[CALL_LOGIN] = "login",     [CALL_TOKEN_RENEW] = "token renewal",
		[CALL_RENEW] = "renew",     [CALL_TOKEN_REVOKE] = "token revocation",
		[CALL_REVOKE] = "revoke",   [CALL_PROBE] = "probe",
		[CALL_CONFIRM] = "confirm",
	};
	const struct call *call = op->call;
	const char *subject = NULL;

	if (call->op == CALL_LOGIN)
		subject = json_get_str(call->auth, "method");
	else if (call->op == CALL_FETCH || call->lease_id)
		subject = call->query ? call->query->path : call->lease_id;
	buf_printf(out, "%s %s", op->remote->name,
		   call->op == CALL_FETCH && call->query ? query_verb(call->query->kind)
							 : actions[call->op]);
	if (subject && *subject) {
		buf_add_str(out, call->op == CALL_LOGIN ? " by " : " ");
		text_add_printable(out, subject);
	}
	buf_add_str(out, ": ");
}

void op_finish(struct op *op)
{
	AUTO_BUF struct buf error = { 0 };

	op->reply.outcome = op->verdict.outcome;
	op->reply.retry_after_ms = op->verdict.retry_after_ms;
	if (op->reply.outcome != OUTCOME_OK) {
		size_t cause_at;

		describe(&error, op);
		cause_at = error.len;
		text_add_printable(&error, op->verdict.cause);
		op->reply.error = buf_str(&error);
		op->reply.cause = op->reply.error + cause_at;
		op->reply.reason = op->verdict.reason;
	}
	op->call->in_flight = NULL;
	op->call->done(op->call, &op->reply);
	op_free(op);
}

void op_cancel(struct provider *provider UNUSED, struct call *call)
{
	if (call->in_flight)
		op_free(call->in_flight);
	call->in_flight = NULL;
}

bool op_token_stands_in(const struct op *op, const char *token)
{
	return token && str_after(token, PROVIDER_STAND_IN) && !op->remote->sandboxed;
}

bool op_refuses_token(struct op *op, const char *token)
{
	if (op->call->op != CALL_LOGIN && op_token_stands_in(op, token))
		return false;
	if (token && *token ? credential_is_token(token) : !op->remote->sandboxed)
		return false;
	op_fail(op, OUTCOME_DENIED, "%s",
		token && *token ? "the token holds characters that no token has"
				: "a sandboxed task needs a login of its own");
	return true;
}

static void run_read(struct job *job)
{
	struct op_read *read = container_of(job, struct op_read, job);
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
	read->failed = file_read_fd(fd, read->path, CREDENTIAL_LIMIT, &read->text, &read->err) < 0;
}

static void examine_credential(struct op *op)
{
	struct op_credential *credential = &op->credential;

	credential_trim(&credential->text);
	if (!credential->text.len)
		verdict_set(&op->verdict, OUTCOME_TRANSIENT, "%s is empty", credential->source);
	else if (strlen(credential->text.data) != credential->text.len)
		verdict_set(&op->verdict, OUTCOME_TRANSIENT, "%s is not text", credential->source);
}

static void finish_read(struct job *job)
{
	struct op_read *read = container_of(job, struct op_read, job);
	struct op *op = read->op;

	if (op) {
		op->reading = NULL;
		timer_cancel(&op->timer);
		buf_add(&op->credential.text, buf_str(&read->text), read->text.len);
		op->credential.recent = read->recent;
		if (read->failed)
			verdict_set(&op->verdict,
				    read->err.code == EPERM ? OUTCOME_DENIED : OUTCOME_TRANSIENT,
				    "%s", read->err.text);
		else
			examine_credential(op);
		op->next(op);
	}
	buf_free(&read->text);
	free(read->path);
	free(read);
}

static void give_up_reading(struct timer *timer)
{
	struct op *op = container_of(timer, struct op, timer);

	op->reading->op = NULL;
	op->reading = NULL;
	verdict_set(&op->verdict, OUTCOME_TRANSIENT, "reading %s does not end",
		    op->credential.source);
	op->next(op);
}

void op_read_credential(struct op *op, const char *file, const char *value, op_step *next)
{
	buf_free(&op->credential.text);
	op->credential = (struct op_credential){ .source = file ? file : "the token given" };
	op->verdict = (struct verdict){ .outcome = OUTCOME_OK };
	op->next = next;
	if (file && !op->remote->sandboxed) {
		op->reading = NEW(struct op_read);
		op->reading->job = (struct job){ .run = run_read, .done = finish_read };
		op->reading->op = op;
		op->reading->path = xstrdup(file);
		timer_set(&op->timer, timer_now() + READ_TIMEOUT, give_up_reading);
		job_submit(JOB_READ, &op->reading->job);
		return;
	}
	if (file) {
		verdict_set(&op->verdict, OUTCOME_DENIED,
			    "a sandboxed task cannot name a host file");
	} else {
		buf_add_str(&op->credential.text, value ? value : "");
		examine_credential(op);
	}
	next(op);
}

bool op_has_token(const struct op *op)
{
	return json_get_str(op->call->auth, "file") || json_get_str(op->call->auth, "value");
}

void op_read_token(struct op *op, op_step *next)
{
	const char *value = json_get_str(op->call->auth, "value");

	op_read_credential(op, value ? NULL : json_get_str(op->call->auth, "file"), value, next);
}

bool op_lead(struct op *op, const char *topic, op_step *next)
{
	free(op->heard);
	op->heard = NULL;
	op->leader = map_get_str(&op->remote->leaders, topic);
	if (op->leader) {
		op->next = next;
		TAILQ_INSERT_TAIL(&op->leader->followers, op, link);
		return false;
	}
	op->leading = xstrdup(topic);
	map_put_str(&op->remote->leaders, topic, op);
	return true;
}

void op_dismiss(struct op *op, const struct verdict *news)
{
	struct op *follower;

	if (!op->leading)
		return;
	map_remove_str(&op->remote->leaders, op->leading);
	free(op->leading);
	op->leading = NULL;
	while ((follower = TAILQ_FIRST(&op->followers))) {
		TAILQ_REMOVE(&op->followers, follower, link);
		follower->leader = NULL;
		if (news) {
			follower->heard = NEW(struct verdict);
			*follower->heard = *news;
		}
		timer_set(&follower->timer, timer_now(), run_next);
	}
}
