#include "mount/ipc/launch.h"

#include "backend/base/log.h"
#include "backend/base/timespec.h"
#include "backend/store/state.h"

#include <sys/timerfd.h>

struct launch launch_from_json(json_t *json)
{
	return (struct launch){
		.json = json,
		.state_dir = json_get_str(json, "state_dir"),
		.instance = json_get_str(json, "instance"),
		.mountpoint = json_get_str(json, "mountpoint"),
		.binary = json_get_str(json, "binary"),
		.config_paths = json_object_get(json, "config_paths"),
		.is_run = !streq(json_get_str(json, "instance"), STATE_DAEMON),
		.no_mount = json_get_bool(json, "no_mount"),
		.remove_mountpoint = json_get_bool(json, "remove_mountpoint"),
		.stores_descriptors = json_get_bool(json, "stores_descriptors"),
	};
}

void launch_configure_log(const struct launch *launch)
{
	if (!launch->is_run)
		log_want_time();
	log_configure((enum log_level)json_get_int(launch->json, "log_level", LOG_LEVEL_INFO),
		      (enum log_format)json_get_int(launch->json, "log_format", LOG_FORMAT_TEXT));
}

void launch_set_watchdog(int fd, msec_t after)
{
	struct itimerspec when = { .it_value = timespec_of(after) };

	timerfd_settime(fd, 0, &when, NULL);
}
