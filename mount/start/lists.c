#include "mount/start/lists.h"

#include "backend/base/digest.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/store/disk.h"
#include "fs/task/spec.h"
#include "mount/config/config.h"
#include "mount/ipc/file_list.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void lists_add_host_file(void *list, const char *path, enum host_file_kind kind)
{
	static const enum file_use uses[] = { [HOST_FILE] = USE_READ,
					      [HOST_DIRECTORY] = USE_DIRECTORY,
					      [HOST_SOCKET] = USE_CONNECT };

	file_list_add(list, uses[kind], path);
}

static void add_template_file(void *list, const char *path)
{
	file_list_add(list, USE_READ, path);
}

/* A task that does not decode names nothing; the worker says what is wrong with it. */
static void add_templates(json_t *task, struct buf *list)
{
	struct task_spec *spec;
	struct err ignored;

	if (json_get_bool(task, "sandboxed") || !(spec = task_spec_decode(task, &ignored)))
		return;
	if (task_spec_host_files(spec, add_template_file, list))
		file_list_add(list, USE_COMPUTED, "");
	task_spec_free(spec);
}

static void add_lasting(const json_t *config, struct buf *list)
{
	config_each_provider_file(config, lists_add_host_file, list);
	file_list_add(list, USE_READ, json_get_str(config, "key_file"));
}

void lists_of_config(json_t *config, struct buf *own, struct buf *lasting)
{
	json_t *item;
	size_t index;

	add_lasting(config, lasting);
	buf_add(own, buf_str(lasting), lasting->len);
	file_list_add(own, USE_APPEND, json_get_str(config, "audit_log"));
	file_list_add(own, USE_METRICS, json_get_str(config, "metrics_address"));
	file_list_add(own, USE_SANDBOX_SOCKET, json_get_str(config, "sandbox_socket"));
	json_array_foreach(json_object_get(config, "file_roots"), index, item)
		file_list_add(own, USE_ROOT, json_string_value(item));
	/* No root at all is not the same as no setting. */
	if (json_object_get(config, "file_roots"))
		file_list_add(own, USE_ROOT, "");
	json_array_foreach(json_object_get(config, "tasks"), index, item)
		add_templates(item, own);
}

/* The list's being there says that old_lists.c is done, so this never makes it. */
static void remember(const char *state_dir, const struct buf *entries)
{
	AUTO_BUF struct buf before = { 0 };
	struct err err;

	if (file_list_read(state_dir, FILE_LIST_LASTING, &before, &err) == 0 &&
	    file_list_extend(state_dir, FILE_LIST_LASTING, entries, &err) < 0)
		log_warn("cannot remember which files the providers need: %s", err.text);
}

int lists_for_config(const char *state_dir, json_t *config, int files, struct err *err)
{
	AUTO_BUF struct buf own = { 0 }, lasting = { 0 }, list = { 0 }, text = { 0 };
	struct digest name;

	lists_of_config(config, &own, &lasting);
	remember(state_dir, &lasting);
	name = digest_bytes(NULL, buf_str(&own), own.len);
	file_list_add(&list, USE_CONFIG, name.hex);
	buf_add(&list, buf_str(&own), own.len);
	if (file_write_all(files, list.data, list.len) < 0)
		return err_sys(err, "cannot write to shared memory");
	json_object_set_new(config, "files", json_string(name.hex));
	json_write(&text, config);
	return file_in_memory(text.data, text.len, err);
}

void lists_remember_config(const char *state_dir, const json_t *config)
{
	AUTO_BUF struct buf lasting = { 0 };

	add_lasting(config, &lasting);
	remember(state_dir, &lasting);
}

void lists_remember_key_file(const char *state_dir, const char *key_file)
{
	AUTO_FREE char *path = file_absolute(key_file);
	AUTO_BUF struct buf lasting = { 0 };

	file_list_add(&lasting, USE_READ, path);
	remember(state_dir, &lasting);
}

static char *list_of_task(const char *name)
{
	return xasprintf(FILE_LIST_TASK "%s", digest_bytes(NULL, name, strlen(name)).hex);
}

void lists_of_task(json_t *task, struct buf *own, struct buf *lasting)
{
	config_each_provider_file(task, lists_add_host_file, own);
	config_each_provider_file(task, lists_add_host_file, lasting);
	add_templates(task, own);
}

int lists_for_added_task(const char *state_dir, json_t *task, bool *is_new, struct err *err)
{
	AUTO_FREE char *name = list_of_task(json_get_str(task, "name"));
	AUTO_BUF struct buf own = { 0 }, lasting = { 0 }, before = { 0 };

	lists_of_task(task, &own, &lasting);
	remember(state_dir, &lasting);
	*is_new = file_list_read(state_dir, name, &before, err) < 0 && err->code == ENOENT;
	if (own.len && file_list_extend(state_dir, name, &own, err) < 0)
		return err_wrap(err, "cannot list the files of task %s for the keeper",
				json_get_str(task, "name"));
	return 0;
}

void lists_forget_task(const char *state_dir, const char *name)
{
	AUTO_FREE char *list = list_of_task(name);

	file_list_remove(state_dir, list);
}
