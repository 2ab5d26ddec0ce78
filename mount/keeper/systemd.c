#include "mount/keeper/systemd.h"

#include "backend/base/file.h"
#include "mount/ipc/wire.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_PASSED_FD 3

static const char *const stored_names[] = {
	[KEPT_FUSE] = "fuse",
	[KEPT_ARENA] = "arena",
	[KEPT_WRITABLE] = "writable",
};

static void send_state(const char *state, int fd)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct wire_fds fds = { { fd }, fd >= 0 };
	size_t len = path ? strlen(path) : 0;
	AUTO_CLOSE int sender = -1;

	if (len == 0 || len >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (sender >= 0 && connect(sender, (struct sockaddr *)&address,
				   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) == 0)
		wire_send(sender, state, strlen(state), &fds);
}

void systemd_notify(const char *state)
{
	send_state(state, -1);
}

/* systemd sets FDSTORE from version 254; for older ones the unit sets LEASEFS_FDSTORE. */
bool systemd_can_store(void)
{
	const char *size = getenv("FDSTORE") ? getenv("FDSTORE") : getenv("LEASEFS_FDSTORE");

	return getenv("NOTIFY_SOCKET") && size && strtol(size, NULL, 10) > 0;
}

void systemd_store(const int fds[KEPT_COUNT])
{
	for (size_t i = 0; i < ARRAY_LEN(stored_names); i++) {
		AUTO_FREE char *state =
			xasprintf("FDSTORE=1\nFDPOLL=0\nFDNAME=%s", stored_names[i]);

		send_state(state, fds[i]);
	}
}

void systemd_drop_stored(void)
{
	for (size_t i = 0; i < ARRAY_LEN(stored_names); i++) {
		AUTO_FREE char *state = xasprintf("FDSTOREREMOVE=1\nFDNAME=%s", stored_names[i]);

		systemd_notify(state);
	}
}

bool systemd_take_stored(int fds[KEPT_COUNT])
{
	const char *pid = getenv("LISTEN_PID");
	AUTO_FREE char *names = xstrdup(getenv("LISTEN_FDNAMES"));
	char *rest = pid && strtol(pid, NULL, 10) == getpid() ? names : NULL;
	bool complete = true;

	for (int fd = FIRST_PASSED_FD; rest; fd++) {
		const char *name = strsep(&rest, ":");

		for (size_t i = 0; i < ARRAY_LEN(stored_names); i++) {
			if (!streq(name, stored_names[i]) || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
				continue;
			fd_close(&fds[i]);
			fds[i] = fd;
		}
	}
	unsetenv("LISTEN_PID");
	for (size_t i = 0; i < ARRAY_LEN(stored_names); i++)
		complete &= fds[i] >= 0;
	for (size_t i = 0; i < ARRAY_LEN(stored_names) && !complete; i++)
		fd_close(&fds[i]);
	return complete;
}
