#include "mount/keeper/handover.h"

#include "backend/base/arena.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#define VARIABLE "LEASEFS_HANDOVER"

static json_t *describe(const struct keeper *keeper, const char *role)
{
	json_t *fds = json_array();

	for (size_t i = 0; i < KEPT_COUNT; i++)
		json_array_append_new(fds, json_integer(keeper->fds[i]));
	return json_pack("{s:i, s:i, s:s, s:O, s:o, s:i, s:i, s:I, s:I}", "format", HANDOVER_FORMAT,
			 "arena_format", ARENA_FORMAT, "role", role, "launch", keeper->launch.json,
			 "holdings", fds, "worker", keeper->worker, "client",
			 keeper->upgrade_client, "uid", (json_int_t)keeper->account.uid, "gid",
			 (json_int_t)keeper->account.gid);
}

static void set_inheritance(const struct keeper *keeper, const char *role, int flags)
{
	for (size_t i = 0; i < KEPT_COUNT && !streq(role, ROLE_CONSENT); i++)
		fcntl(keeper->fds[i], F_SETFD, flags);
	if (streq(role, ROLE_KEEPER))
		fcntl(keeper->upgrade_client, F_SETFD, flags);
}

void handover_exec(const struct keeper *keeper, int binary, const char *role)
{
	AUTO_JSON json_t *handover = describe(keeper, role);
	AUTO_BUF struct buf text = { 0 };

	json_write(&text, handover);
	setenv(VARIABLE, buf_str(&text), 1);
	set_inheritance(keeper, role, 0);
	fexecve(binary, keeper->argv, environ);
	set_inheritance(keeper, role, FD_CLOEXEC);
	unsetenv(VARIABLE);
}

const char *handover_receive(struct keeper *keeper)
{
	/* For as long as the role is used. */
	static json_t *handover;
	const char *text = getenv(VARIABLE), *role;
	const json_t *fds;
	struct err err;
	int64_t format;

	if (!text)
		return NULL;
	handover = json_parse(text, strlen(text), &err);
	unsetenv(VARIABLE);
	format = json_get_int(handover, "format", 0);
	role = json_get_str(handover, "role");
	if (!role || format < 1 || format > HANDOVER_FORMAT ||
	    json_get_int(handover, "arena_format", 0) != ARENA_FORMAT)
		_exit(EXIT_FAILURE);
	keeper->launch = launch_from_json(json_incref(json_object_get(handover, "launch")));
	fds = json_object_get(handover, "holdings");
	for (size_t i = 0; i < KEPT_COUNT && i < json_array_size(fds); i++)
		keeper->fds[i] = (int)json_integer_value(json_array_get(fds, i));
	/* Choosing an account walks the state directory, and readers wait for a trial. */
	if (streq(role, ROLE_TRIAL))
		keeper->account =
			(struct account){ .uid = (uid_t)json_get_int(handover, "uid", 0),
					  .gid = (gid_t)json_get_int(handover, "gid", 0) };
	if (streq(role, ROLE_KEEPER)) {
		pid_t publisher = (pid_t)json_get_int(handover, "publisher", 0);

		keeper->worker = (pid_t)json_get_int(handover, "worker", 0);
		keeper->upgrade_client = (int)json_get_int(handover, "client", -1);
		if (publisher > 0)
			kill(publisher, SIGKILL);
	}
	set_inheritance(keeper, role, FD_CLOEXEC);
	return role;
}
