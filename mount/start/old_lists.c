#include "mount/start/old_lists.h"

#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/provider/table.h"
#include "backend/store/disk.h"
#include "backend/store/key_file.h"
#include "mount/ipc/file_list.h"
#include "mount/start/lists.h"
#include "mount/tasks/records.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define RUNNING_LIST "upgrade"

struct conversion {
	const char *state_dir, *key_file;
	int arena, files;
	bool is_running;
	struct buf lasting, of_tasks;
	json_t *added;
};

static void take_record(struct conversion *conversion, const char *name, json_t *record)
{
	const json_t *login =
		str_after(name, "secret-") ? json_object_get(record, "login") : record;
	const json_t *server = json_object_get(login, "server");
	json_t *spec = json_object_get(record, "spec");
	enum provider_kind provider;

	if (provider_parse(json_get_str(server, "provider"), &provider))
		provider_each_file(provider, server, json_object_get(login, "auth"),
				   lists_add_host_file, &conversion->lasting);
	if (str_after(name, "added-") && json_get_str(spec, "name") &&
	    !json_get_bool(record, "sandbox")) {
		lists_of_task(spec, &conversion->of_tasks, &conversion->lasting);
		json_array_append(conversion->added, spec);
	}
}

static void take_sealed(void *conversion, const char *name, const struct buf *data)
{
	struct err ignored;
	AUTO_JSON json_t *envelope = json_parse(buf_str(data), data->len, &ignored);

	take_record(conversion, name, json_object_get(envelope, "record"));
}

static int read_disk(struct conversion *conversion, struct err *err)
{
	AUTO_FREE char *parent = disk_join(conversion->state_dir, DISK_STATE), *noted = NULL;
	AUTO_FREE char *keyring = disk_join(conversion->state_dir, DISK_KEYRING);
	AUTO_NAMES struct names instances = { 0 };
	int result = 0;

	if (key_file_recall(keyring, &noted, err) < 0 || disk_list(parent, &instances, err) < 0)
		return -1;
	file_list_add(&conversion->lasting, USE_READ, noted);
	/* A pipe can be read only once, and that is the worker's to do. */
	if (conversion->key_file && !key_file_is_lasting(conversion->key_file))
		return 0;
	for (size_t i = 0; i < instances.count && result == 0; i++) {
		struct state *state = state_open(conversion->state_dir, conversion->key_file,
						 instances.at[i], err);

		result = state ? state_peek(state, take_sealed, conversion, err) : -1;
	}
	return result;
}

static int read_arena(struct conversion *conversion, struct err *err)
{
	AUTO_BUF struct buf own = { 0 };
	json_t *config;

	if (arena_attach(conversion->arena, err) < 0)
		return -1;
	records_load();
	for (char **name = records_names(""); *name; name++)
		take_record(conversion, *name, records_get(*name).json);
	if (!conversion->is_running)
		return 0;
	config = records_get(RECORD_CONFIG).json;
	conversion->key_file = json_get_str(config, "key_file");
	file_list_add(&own, USE_CONFIG, "");
	lists_of_config(config, &own, &conversion->lasting);
	file_list_remove(conversion->state_dir, RUNNING_LIST);
	return file_list_extend(conversion->state_dir, RUNNING_LIST, &own, err);
}

/* Once a worker of another user has had the directory, its records prove nothing. */
static bool was_shared(const char *state_dir)
{
	AUTO_FREE char *path = disk_join(state_dir, DISK_STATE);
	struct stat info;

	return stat(path, &info) == 0 && info.st_uid == 0 && info.st_gid != 0 &&
	       info.st_mode & S_IWGRP;
}

static int convert(struct conversion *conversion, struct err *err)
{
	bool is_roots = !was_shared(conversion->state_dir), is_new;
	json_t *task;
	size_t index;
	int result = 0;

	conversion->added = json_array();
	if ((conversion->arena >= 0 && (is_roots || conversion->is_running) &&
	     read_arena(conversion, err) < 0))
		return -1;
	if (is_roots)
		result = read_disk(conversion, err);
	/* For as long as this daemon runs, should the disk take none of it. */
	file_write_all(conversion->files, buf_str(&conversion->lasting), conversion->lasting.len);
	file_write_all(conversion->files, buf_str(&conversion->of_tasks), conversion->of_tasks.len);
	if (result < 0)
		return -1;
	json_array_foreach(conversion->added, index, task)
		if (lists_for_added_task(conversion->state_dir, task, &is_new, err) < 0)
			return -1;
	return file_list_extend(conversion->state_dir, FILE_LIST_LASTING, &conversion->lasting,
				err);
}

/* In a child, so that no secret is left in the process that becomes the keeper. */
static bool convert_in_child(struct conversion conversion)
{
	pid_t child = signal(SIGCHLD, SIG_DFL) == SIG_ERR ? -1 : fork();
	struct err err;
	int status;

	if (child == 0 && convert(&conversion, &err) == 0)
		_exit(EXIT_SUCCESS);
	if (child == 0) {
		log_at(conversion.is_running ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG,
		       "cannot list the files that stored tasks and leases need: %s", err.text);
		_exit(EXIT_FAILURE);
	}
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

void old_lists_convert(const char *state_dir, const char *key_file, int arena, int files)
{
	AUTO_BUF struct buf list = { 0 };
	struct err err;

	if (file_list_read(state_dir, FILE_LIST_LASTING, &list, &err) < 0 && err.code == ENOENT &&
	    convert_in_child(
		    (struct conversion){ state_dir, key_file, arena, files, .is_running = false }))
		(void)!ftruncate(files, 0);
}

int old_lists_convert_running(const char *state_dir, int arena, struct err *err)
{
	return convert_in_child(
		       (struct conversion){ state_dir, NULL, arena, -1, .is_running = true })
		       ? 0
		       : err_set(err, "cannot list the files that the running tasks need");
}

int old_lists_of_running(const char *state_dir, bool is_last, struct err *err)
{
	AUTO_BUF struct buf list = { 0 };

	if (file_list_read(state_dir, RUNNING_LIST, &list, err) < 0)
		return -1;
	if (is_last)
		file_list_remove(state_dir, RUNNING_LIST);
	return file_list_keep(&list, err);
}
