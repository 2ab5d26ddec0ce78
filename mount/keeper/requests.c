#include "mount/keeper/requests.h"

#include "backend/base/file.h"
#include "mount/ipc/instance.h"
#include "mount/keeper/share.h"
#include "mount/keeper/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MOST_CHILDREN_OF_A_TYPE 256

static int note_ready(struct keeper *keeper, struct request_in_hand *request UNUSED,
		      struct err *err UNUSED)
{
	keeper->ready = true;
	return 0;
}

static int note_failure(struct keeper *keeper, struct request_in_hand *request,
			struct err *err UNUSED)
{
	err_set(&keeper->failure, "%s", request->message.text);
	return 0;
}

/* Only ever to the program that root started the daemon from. */
static int note_upgrade(struct keeper *keeper, struct request_in_hand *request,
			struct err *err UNUSED)
{
	if (keeper->upgrade_client < 0 && !request->on_trial)
		keeper->upgrade_client = request->fds.at[--request->fds.count];
	return 0;
}

static int start_publisher(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	return spawn_become_publisher(keeper, request->fds.at[0], err);
}

static int start_renderer(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	return spawn_become_renderer(keeper, request->fds.at[0], err);
}

/* Only ever the files that root started the daemon with. */
static int reload(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	/* The next keeper would not get its list of files. */
	if (request->on_trial)
		return err_code(err, EAGAIN, "the daemon is being upgraded");
	return requests_reply_with(request, keeper->programs->read_config(
						    &keeper->launch, keeper->fds[KEPT_FILES], err));
}

static int is_alive(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	if (!state_name_is_valid(request->message.text))
		return err_code(err, EPERM, "that is no instance's name");
	request->reply.number = instance_is_alive(keeper->launch.state_dir, request->message.text);
	return 0;
}

static int tidy(struct keeper *keeper, struct request_in_hand *request UNUSED,
		struct err *err UNUSED)
{
	instance_clear_dead(keeper->launch.state_dir, NULL);
	return 0;
}

static int share(struct keeper *keeper, struct request_in_hand *request, struct err *err)
{
	return share_state(keeper->launch.state_dir, &keeper->account, request->message.text, err);
}

enum {
	REPLIES = 1,
	IN_CHILD = 2,  /* since it may block, or leaves the process changed */
	ONE_CHILD = 4, /* the last is killed */
	NOT_IN_RUN = 8,
	STAYS = 16, /* for more, until the worker hangs up: anybody can cause this request */
};

static const struct row {
	request_handler *handle;
	size_t fds; /* the reply's socket included */
	unsigned how;
} rows[KEEPER_REQUESTS] = {
	[KEEPER_READY] = { note_ready, 0, 0 },
	[KEEPER_FAILED] = { note_failure, 0, 0 },
	[KEEPER_UPGRADE] = { note_upgrade, 1, NOT_IN_RUN },
	[KEEPER_SETTLE] = { settle_lists, 0, NOT_IN_RUN },
	[KEEPER_PUBLISHER] = { start_publisher, 1, REPLIES | IN_CHILD | ONE_CHILD },
	[KEEPER_RENDERER] = { start_renderer, 1, REPLIES | IN_CHILD | ONE_CHILD | NOT_IN_RUN },
	[KEEPER_RELOAD] = { reload, 1, REPLIES | IN_CHILD | ONE_CHILD | NOT_IN_RUN },
	[KEEPER_OPEN] = { open_listed, 1, REPLIES | IN_CHILD },
	[KEEPER_LISTEN] = { listen_listed, 1, REPLIES | IN_CHILD | NOT_IN_RUN },
	[KEEPER_NOTIFIER] = { place_notifier, 1, REPLIES | IN_CHILD | NOT_IN_RUN },
	[KEEPER_BIND] = { bind_for_caller, 3, REPLIES | IN_CHILD | NOT_IN_RUN },
	[KEEPER_INSPECT] = { inspect_caller, 1, REPLIES | IN_CHILD | STAYS | NOT_IN_RUN },
	[KEEPER_READER] = { inspect_reader, 1, REPLIES | IN_CHILD | STAYS },
	[KEEPER_IS_ALIVE] = { is_alive, 1, REPLIES | IN_CHILD },
	[KEEPER_TIDY] = { tidy, 1, REPLIES | IN_CHILD },
	[KEEPER_SHARE] = { share, 1, REPLIES | IN_CHILD },
};

/* `failure` is NULL on success. */
static void send_reply(struct request_in_hand *request, const struct err *failure)
{
	struct keeper_reply *reply = &request->reply;

	if (failure) {
		wire_close_fds(&request->reply_fds);
		*reply = (struct keeper_reply){ .result = -1, .code = failure->code };
		snprintf(reply->text, sizeof(reply->text), "%s", failure->text);
	}
	wire_send_now(request->fds.at[0], reply,
		      offsetof(struct keeper_reply, text) + strlen(reply->text),
		      &request->reply_fds);
	wire_close_fds(&request->reply_fds);
}

static void handle(struct keeper *keeper, const struct row *row, struct request_in_hand *request)
{
	struct err err = { 0 };
	int result = row->handle(keeper, request, &err);

	if (row->how & REPLIES)
		send_reply(request, result < 0 ? &err : NULL);
}

static bool receive_another(struct request_in_hand *request)
{
	int32_t *number = &request->message.number;

	request->reply = (struct keeper_reply){ 0 };
	wire_linger(request->fds.at[0], true);
	return recv(request->fds.at[0], number, sizeof(*number), 0) == sizeof(*number);
}

/*
 * The last close of a sandbox's connection can block, unless it is by an exit. So the child waits
 * until the keeper has closed its copy. It must hold no /dev/fuse, since it may wait on the mount.
 */
static _Noreturn void handle_as_child(struct keeper *keeper, const struct row *row,
				      struct request_in_hand *request, int keeper_done)
{
	int keep[WIRE_MOST_FDS + 3] = { keeper_done, keeper->fds[KEPT_FILES],
					keeper->fds[KEPT_WRITABLE] };
	sigset_t none;

	memcpy(keep + 3, request->fds.at, request->fds.count * sizeof(int));
	close_all_but(keep, 3 + request->fds.count);
	(void)!read(keeper_done, &(char){ 0 }, 1);
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&none);
	if (!(row->how & ONE_CHILD))
		sigprocmask(SIG_SETMASK, &none, NULL);
	do
		handle(keeper, row, request);
	while (row->how & STAYS && receive_another(request));
	_exit(EXIT_SUCCESS);
}

static int start_child(struct keeper *keeper, const struct row *row,
		       struct request_in_hand *request, struct err *err)
{
	enum keeper_request_type type = (enum keeper_request_type)(row - rows);
	size_t alike = 0;
	int ends[2];
	pid_t pid;

	if (row->how & ONE_CHILD)
		requests_end_children(keeper, type);
	for (size_t i = 0; i < keeper->child_count; i++)
		alike += keeper->children[i].type == type;
	if (alike >= MOST_CHILDREN_OF_A_TYPE)
		return err_code(err, EBUSY, "the keeper has too many such requests in hand");
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_code(err, EBUSY, "the keeper cannot make a pipe: %s", strerror(errno));
	pid = fork();
	if (pid == 0)
		handle_as_child(keeper, row, request, ends[0]);
	if (pid < 0) {
		err_code(err, EBUSY, "the keeper cannot start a process: %s", strerror(errno));
	} else {
		*PUSH(keeper->children, keeper->child_count) = (struct keeper_child){ pid, type };
		wire_close_fds(&request->fds);
	}
	close(ends[0]);
	close(ends[1]);
	return pid < 0 ? -1 : 0;
}

int requests_serve(struct keeper *keeper, struct request_in_hand *request)
{
	uint32_t type = (uint32_t)request->message.type;
	const struct row *row = &rows[type < KEEPER_REQUESTS ? type : 0];
	struct err err;

	if (type >= KEEPER_REQUESTS || request->fds.count != row->fds ||
	    (keeper->launch.is_run && row->how & NOT_IN_RUN))
		return -1;
	request->on_trial = keeper_is_on_trial(keeper);
	if (!(row->how & IN_CHILD))
		handle(keeper, row, request);
	else if (start_child(keeper, row, request, &err) < 0)
		send_reply(request, &err);
	return 0;
}

/* Never waited for: inside a call on the mount, one cannot die until a worker answers. */
void requests_end_children(struct keeper *keeper, enum keeper_request_type type)
{
	for (size_t i = 0; i < keeper->child_count; i++)
		if (type == KEEPER_REQUESTS || keeper->children[i].type == type)
			kill(keeper->children[i].pid, SIGKILL);
}

void requests_child_changed(struct keeper *keeper, pid_t pid, int status)
{
	for (size_t i = 0; i < keeper->child_count; i++) {
		if (keeper->children[i].pid != pid || WIFCONTINUED(status))
			continue;
		if (WIFSTOPPED(status))
			kill(pid, SIGKILL);
		else
			keeper->children[i] = keeper->children[--keeper->child_count];
	}
}
