#include "mount/doctor/confinement.h"

#include "backend/base/file.h"
#include "fs/task/spec.h"
#include "mount/ipc/file_list.h"
#include "mount/ipc/instance.h"
#include "mount/ipc/wire.h"
#include "mount/keeper/confine.h"

#include <sys/socket.h>

/* What the running daemon's worker lacks; NULL if none answers, or it is too old to say. */
static json_t *ask_daemon(const char *state_dir)
{
	AUTO_JSON json_t *request = json_pack("{s:s}", "command", "info"), *reply = NULL;
	const struct timeval patience = { 5, 0 };
	struct err err;
	AUTO_CLOSE int socket = instance_connect(state_dir, STATE_DAEMON, &err);

	if (socket >= 0 &&
	    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	    wire_send_line(socket, request, NULL, &err) == 0)
		reply = wire_receive_line(socket, NULL, &err);
	return json_incref(json_object_get(reply, "unconfined"));
}

static void check_worker(struct doctor *doctor)
{
	AUTO_JSON json_t *running = ask_daemon(doctor->state_dir);
	AUTO_JSON json_t *gaps = running ? json_incref(running) : confine_foresee();
	const json_t *gap;
	size_t index;

	json_array_foreach(gaps, index, gap)
		report_finding(&doctor->report, SEVERITY_WARNING,
			       "the worker %s fully confined: %s",
			       running ? "is not" : "would not be", json_string_value(gap));
	if (json_array_size(gaps))
		report_remedy(&doctor->report,
			      "it needs Linux 5.19 and, as root, the package's unit and its user "
			      "(useradd --system --user-group " WORKER_USER
			      "); then restart the daemon");
	else
		report_finding(&doctor->report, SEVERITY_OK, "the worker %s confined",
			       running ? "is" : "would be");
}

static void ignore_path(void *context UNUSED, const char *path UNUSED)
{
}

static bool computes_a_path(json_t *task)
{
	struct err ignored;
	struct task_spec *spec = task_spec_decode(task, &ignored);
	bool computes = spec && task_spec_host_files(spec, ignore_path, NULL);

	if (spec)
		task_spec_free(spec);
	return computes;
}

static bool an_added_task_computes_a_path(const char *state_dir)
{
	AUTO_FREE char *dir = disk_join(state_dir, DISK_FILES);
	AUTO_NAMES struct names names = { 0 };
	AUTO_BUF struct buf lists = { 0 };
	struct err ignored;

	disk_list(dir, &names, &ignored);
	for (size_t i = 0; i < names.count; i++)
		if (str_after(names.at[i], FILE_LIST_TASK))
			file_list_read(state_dir, names.at[i], &lists, &ignored);
	return file_list_has(&lists, USE_COMPUTED, NULL);
}

static void check_file_roots(struct doctor *doctor)
{
	AUTO_FREE char *who = NULL;
	json_t *task;
	size_t index;

	if (json_object_get(doctor->config, "file_roots"))
		return;
	json_array_foreach(json_object_get(doctor->config, "tasks"), index, task)
		if (!who && computes_a_path(task))
			who = xasprintf("task %s", json_get_str(task, "name"));
	if (!who && an_added_task_computes_a_path(doctor->state_dir))
		who = xstrdup("an added task");
	if (!who)
		return;
	report_finding(
		&doctor->report, SEVERITY_WARNING,
		"%s computes the path of a `file`, so the keeper opens any file for the worker",
		who);
	report_remedy(&doctor->report,
		      "name the directories that it needs: file_roots = [\"/etc/app\"]");
}

void doctor_check_confinement(struct doctor *doctor)
{
	check_worker(doctor);
	check_file_roots(doctor);
}
