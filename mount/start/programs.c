#include "mount/start/programs.h"

#include "backend/base/log.h"
#include "backend/http/libcurl.h"
#include "mount/config/config.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/handover.h"
#include "mount/keeper/spawn.h"
#include "mount/keeper/upgrade.h"
#include "mount/publisher/mirror.h"
#include "mount/publisher/publisher.h"
#include "mount/render/server.h"
#include "mount/start/daemon.h"
#include "mount/start/lists.h"
#include "mount/start/old_lists.h"
#include "mount/worker/worker.h"

static char **arguments;

static int read_config(const struct launch *launch, int files, struct err *err)
{
	const struct config_context context = { .environment = environ };
	size_t count = json_array_size(launch->config_paths);
	AUTO_FREE const char **paths = xcalloc(count, sizeof(*paths));
	AUTO_JSON json_t *config = NULL;

	for (size_t i = 0; i < count; i++)
		paths[i] = json_string_value(json_array_get(launch->config_paths, i));
	config = config_load(paths, count, &context, err);
	return config ? lists_for_config(launch->state_dir, config, files, err) : -1;
}

struct keeper programs_new_keeper(bool no_mount)
{
	static struct keeper_programs programs = { worker_prepare, worker_main, NULL, read_config };

	programs.publisher = no_mount ? mirror_serve : publisher_serve;
	return keeper_new(&programs, arguments);
}

static int take_over_format_1(struct keeper *keeper, const char *role, struct err *err)
{
	const char *state_dir = keeper->launch.state_dir;
	bool is_last = streq(role, ROLE_KEEPER);

	if (!is_last && old_lists_convert_running(state_dir, keeper->fds[KEPT_ARENA], err) < 0)
		return -1;
	keeper->fds[KEPT_FILES] = old_lists_of_running(state_dir, is_last, err);
	/* By now there is no way back, and a reload makes the list anew. */
	if (keeper->fds[KEPT_FILES] < 0 && is_last)
		keeper->fds[KEPT_FILES] = file_list_keep(&(struct buf){ 0 }, err);
	return keeper->fds[KEPT_FILES] < 0 ? -1 : 0;
}

void daemon_main_hook(char **argv)
{
	struct keeper keeper;
	const char *role;
	struct err err;

	arguments = argv;
	spawn_resume_renderer(render_serve);
	keeper = programs_new_keeper(false);
	if (!(role = handover_receive(&keeper)))
		return;
	log_set_pace(LOG_IN_STEP);
	launch_configure_log(&keeper.launch);
	if (libcurl_load(&err) == 0 && (keeper.fds[KEPT_FILES] >= 0 || streq(role, ROLE_CONSENT) ||
					take_over_format_1(&keeper, role, &err) == 0))
		upgrade_continue(&keeper, role);
	log_error("%s", err.text);
	_exit(EXIT_FAILURE);
}
