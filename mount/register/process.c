#include "mount/register/process.h"

#include "backend/base/file.h"
#include "backend/base/procfs.h"
#include "mount/ipc/ask.h"

#define LONGEST_ID_MAP (16 * 1024UL)

static int inspect(const struct sandbox_process *process, struct keeper_reply *reply,
		   struct wire_fds *id_maps, struct err *err)
{
	const struct question question = { .type = KEEPER_INSPECT, .number = process->pid };
	int result = ask_wait(&question, reply, id_maps, err);

	return sandbox_process_check(process, err) < 0 ? -1 : result;
}

static int complete(struct sandbox_process *process, struct err *err)
{
	struct keeper_reply reply;

	if (inspect(process, &reply, NULL, err) < 0)
		return -1;
	process->started = reply.process.started;
	process->mount_namespace = reply.process.mount_namespace;
	process->has_own_ids = reply.process.has_own_ids;
	process->on_host = reply.process.on_host;
	return 0;
}

/* A new worker does this for every sandbox while readers wait, so it asks only if /proc hides it.
 */
int sandbox_process_open(pid_t pid, struct sandbox_process *process, struct err *err)
{
	struct procfs_entry entry;

	if (sandbox_process_pin(pid, process, err) < 0)
		return -1;
	if (!procfs_read(pid, &entry))
		return complete(process, err);
	process->started = entry.started;
	return sandbox_process_check(process, err);
}

int sandbox_process_of_peer(int socket, struct sandbox_process *process, struct err *err)
{
	return sandbox_process_pin_peer(socket, process, err) < 0 ? -1 : complete(process, err);
}

char *sandbox_process_id_map(const struct sandbox_process *process, const char *name)
{
	CLEANUP(wire_close_fds) struct wire_fds maps = { 0 };
	struct keeper_reply reply;
	struct buf map = { 0 };
	struct err ignored;

	if (!process->has_own_ids)
		return NULL;
	/* One that cannot be read is empty, and maps nothing. */
	buf_add_char(&map, '\n');
	if (inspect(process, &reply, &maps, &ignored) == 0 && maps.count == 2)
		file_read_fd(maps.at[streq(name, "gid_map")], name, LONGEST_ID_MAP, &map, &ignored);
	return buf_take(&map);
}
