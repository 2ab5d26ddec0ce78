#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "mount/ipc/protocol.h"
#include "mount/keeper/keeper.h"

#include <malloc.h>
#include <unistd.h>

#define LONGEST_PROGRAM (64 * MIB)

static int place(const char *binary, const char *socket_path, struct err *err)
{
	const struct stat like = { .st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid() };
	AUTO_FREE char *source = file_beside_program(binary, NOTIFIER_NAME);
	AUTO_BUF struct buf program = { 0 };
	AUTO_CLOSE int dir = -1;
	const char *socket_name;

	if (access(binary, F_OK) < 0)
		return err_sys(err, "%s", binary);
	if (file_read(source, LONGEST_PROGRAM, &program, err) < 0 ||
	    (dir = path_open_parent(socket_path, &socket_name, err)) < 0)
		return -1;
	if (path_holds(dir, NOTIFIER_NAME, &program))
		return 0;
	return path_replace_file(dir, NOTIFIER_NAME, &program, &like, err);
}

void keeper_place_notifier(const struct keeper *keeper, const char *socket_path)
{
	struct err err;

	if (place(keeper->launch.binary, socket_path, &err) < 0)
		log_warn("cannot keep " NOTIFIER_NAME " beside %s: %s", socket_path, err.text);
	malloc_trim(0);
}
