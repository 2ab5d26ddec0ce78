/*
 * The keeper's requests. The input is a request's type, how many descriptors come with it, its
 * number, its text with a NUL, and then an order to mount. Whatever is opened must be on the list.
 */
#include "backend/base/file.h"
#include "mount/keeper/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define HEADER 6

static char scratch[] = "/tmp/leasefs-fuzz-XXXXXX";
static int home, inside;
static const char *const directories[] = { "certs", "root" };
static const char *const listed[] = { "token", "audit", "certs/ca", "root/file" };
/* The last is a link to the first. */
static const char *const others[] = { "secret", "root/link" };
/* Nothing here can be listened on or connected to. */
static const char list[] =
	"gone\0rtoken\0aaudit\0dcerts\0cnowhere\0mno address\0srelative\0*\0uroot\0gtwo\0rtoken\0";

/* Every child is refused, and the test then calls its handler itself. */
pid_t fork(void)
{
	errno = EAGAIN;
	return -1;
}

static void clean_up(void)
{
	for (size_t i = 0; i < ARRAY_LEN(listed); i++)
		unlinkat(inside, listed[i], 0);
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		unlinkat(inside, others[i], 0);
	for (size_t i = 0; i < ARRAY_LEN(directories); i++)
		unlinkat(inside, directories[i], AT_REMOVEDIR);
	rmdir(scratch);
}

static void start(void)
{
	home = open(".", O_PATH);
	if (!mkdtemp(scratch) || (inside = open(scratch, O_PATH)) < 0)
		abort();
	atexit(clean_up);
	for (size_t i = 0; i < ARRAY_LEN(directories); i++)
		mkdirat(inside, directories[i], 0700);
	for (size_t i = 0; i < ARRAY_LEN(listed); i++)
		mknodat(inside, listed[i], S_IFREG | 0600, 0);
	if (mknodat(inside, others[0], S_IFREG | 0600, 0) < 0 ||
	    symlinkat("../secret", inside, others[1]) < 0)
		abort();
}

static bool is(int fd, const char *path)
{
	struct stat opened, named;

	return fstat(fd, &opened) == 0 && stat(path, &named) == 0 &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static void check_opened(int fd)
{
	int flags = fcntl(fd, F_GETFL);
	bool allowed = is(fd, "certs");

	for (size_t i = 0; i < ARRAY_LEN(listed); i++)
		allowed |= is(fd, listed[i]);
	if (!allowed || (flags & O_ACCMODE) != (is(fd, "audit") ? O_WRONLY : O_RDONLY))
		abort();
}

static void handle_as_its_child_would(struct keeper *keeper, struct request_in_hand *request)
{
	struct err err;

	if (request->message.type == KEEPER_OPEN && open_listed(keeper, request, &err) == 0)
		check_opened(request->reply_fds.at[0]);
	if ((request->message.type == KEEPER_LISTEN && listen_listed(keeper, request, &err) == 0) ||
	    (request->message.type == KEEPER_NOTIFIER &&
	     place_notifier(keeper, request, &err) == 0) ||
	    (request->message.type == KEEPER_BIND && bind_for_caller(keeper, request, &err) == 0))
		abort();
	wire_close_fds(&request->reply_fds);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct keeper keeper = keeper_new(NULL, NULL);
	struct request_in_hand request = { 0 };
	const char *text = (const char *)data + HEADER;
	size_t len, order_at;
	struct err err;
	int ends[2];

	if (size < HEADER)
		return 0;
	if (!inside)
		start();
	if (fchdir(inside) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
		abort();
	keeper.launch = (struct launch){ .state_dir = "/nonexistent",
					 .mountpoint = "/nonexistent",
					 .binary = "/nonexistent",
					 .is_run = data[1] & 0x80 };
	keeper.fds[KEPT_FILES] = file_in_memory(list, sizeof(list) - 1, &err);
	request.message.type = data[0] < 0x80 ? data[0] : -data[0];
	memcpy(&request.message.number, data + 2, sizeof(request.message.number));
	len = strnlen(text, size - HEADER);
	memcpy(request.message.text, text, len < PATH_MAX ? len : PATH_MAX - 1);
	order_at = len < size - HEADER ? len + 1 : len;
	request.fds.count = data[1] & 3U;
	for (size_t i = 0; i < request.fds.count; i++)
		request.fds.at[i] =
			i == 2 ? file_in_memory(text + order_at, size - HEADER - order_at, &err)
			       : dup(ends[1]);
	if (requests_serve(&keeper, &request) == 0)
		handle_as_its_child_would(&keeper, &request);
	wire_close_fds(&request.fds);
	fd_close(&keeper.fds[KEPT_FILES]);
	fd_close(&keeper.upgrade_client);
	fd_close(&ends[0]);
	fd_close(&ends[1]);
	return fchdir(home);
}
