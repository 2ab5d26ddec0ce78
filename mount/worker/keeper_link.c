#include "mount/worker/keeper_link.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "backend/base/process.h"
#include "backend/store/disk.h"
#include "fs/fuse/mirror.h"
#include "fs/fuse/publish.h"
#include "mount/ipc/ask.h"
#include "mount/render/client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A process that keeps dying is started this often at most. */
#define RESTART_GAP_MS 50
#define RETRY_DELAY SECOND

/* A process that the keeper starts for the worker. */
struct service {
	enum keeper_request_type type;
	void (*attach)(int socket, pid_t pid);
	struct asking asking;
	struct timer timer;
	msec_t asked_at;
};

static pid_t keeper;
static bool is_run;
static struct io channel_io;

static void ask_for_service(struct timer *timer);

static void on_service(struct asking *asking, struct answer *answer, const struct err *err)
{
	struct service *service = container_of(asking, struct service, asking);

	if (!err)
		service->attach(fd_take(&answer->socket), answer->reply.number);
	else if (err->code != ENOTCONN)
		timer_set(&service->timer,
			  timer_now() + (err->code == ECONNRESET ? RESTART_GAP_MS : RETRY_DELAY),
			  ask_for_service);
	if (err && err->code != ENOTCONN && err->code != ECONNRESET)
		log_error("%s", err->text);
}

static void ask_for_service(struct timer *timer)
{
	struct service *service = container_of(timer, struct service, timer);
	struct err err;

	service->asked_at = timer_now();
	service->asking.done = on_service;
	if (!service->asking.io.ready &&
	    ask_later(&service->asking, &(struct question){ .type = service->type }, &err) < 0)
		on_service(&service->asking, NULL, &err);
}

static void want(struct service *service)
{
	timer_set(&service->timer, msec_max(timer_now(), service->asked_at + RESTART_GAP_MS),
		  ask_for_service);
}

static void need_publisher(void)
{
	static struct service publisher = { .type = KEEPER_PUBLISHER, .attach = publish_attach };

	want(&publisher);
}

static ssize_t send_tree(int socket)
{
	AUTO_BUF struct buf tree = { 0 };
	AUTO_CLOSE int file = -1;
	struct err err;

	mirror_describe(&tree);
	/* Without it the publisher answers with an error, and the task tries again. */
	file = file_in_memory(tree.data, tree.len, &err);
	if (file < 0)
		log_error("%s", err.text);
	return wire_send_now(socket, "", 1, &(struct wire_fds){ { file }, file >= 0 });
}

static void attach_renderer(int socket, pid_t pid UNUSED)
{
	render_client_attach(socket);
}

static void need_renderer(void)
{
	static struct service renderer = { .type = KEEPER_RENDERER, .attach = attach_renderer };

	want(&renderer);
}

/* Without a keeper, what anybody may read still serves: the system's certificates, for one. */
static int open_path(const char *path, int flags, struct err *err)
{
	int fd = ask_for_fd(&(struct question){ KEEPER_OPEN, flags, .text = path }, err);

	if (fd >= 0 || err->code != ENOTCONN)
		return fd;
	if (flags != PATH_CONNECT && (fd = open(path, flags | O_CLOEXEC | O_NOCTTY, 0600)) >= 0)
		return fd;
	errno = ENOTCONN;
	return err_wrap(err, "%s", path);
}

static pid_t describe_reader(pid_t thread, char program[PATH_MAX])
{
	const struct question question = { .type = KEEPER_READER, .number = thread };
	struct keeper_reply reply;
	struct err ignored;

	program[0] = '\0';
	if (ask_wait(&question, &reply, NULL, &ignored) < 0)
		return thread;
	memcpy(program, reply.text, strlen(reply.text) + 1);
	return reply.number;
}

static void share_state(const char *part)
{
	struct keeper_reply reply;
	struct err err;

	if (ask_wait(&(struct question){ KEEPER_SHARE, .text = part }, &reply, NULL, &err) < 0)
		log_debug("%s", err.text);
}

static void on_channel_closed(struct io *io, uint32_t events UNUSED)
{
	loop_unwatch(io);
	keeper = 0;
	log_warn("the keeper has died; serving on%s",
		 is_run ? "" : " until `leasefs mount` takes over");
}

void keeper_link_start(const struct worker_start *start)
{
	keeper = start->keeper;
	is_run = start->launch->is_run;
	loop_watch(&channel_io, start->fds[KEPT_CHANNEL], EPOLLIN, on_channel_closed);
	path_delegate(open_path);
	process_delegate(describe_reader);
	disk_set_repair(share_state);
	publish_start(need_publisher, start->launch->no_mount ? send_tree : NULL);
	render_client_start(need_renderer);
}

pid_t keeper_link_pid(void)
{
	return keeper;
}
