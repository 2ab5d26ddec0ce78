#include "mount/cli/store_edit.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/private_dir.h"
#include "mount/cli/store_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FILE_NAME "secret.env"

struct edit {
	json_t *before, *after; /* the fields */
};

static bool is_same(const json_t *a, const json_t *b, const char *name)
{
	const json_t *in_a = json_object_get(a, name), *in_b = json_object_get(b, name);

	return in_a == in_b || json_equal(in_a, in_b);
}

static void copy_field(json_t *to, const json_t *from, const char *name)
{
	if (json_object_get(from, name))
		json_object_set(to, name, json_object_get(from, name));
	else
		json_object_del(to, name);
}

/* A clash is reported once: to save again is to overrule it. */
static int merge(void *context, struct entry *entry, struct err *err)
{
	const struct edit *edit = context;
	AUTO_JSON json_t *names = json_copy(edit->before);
	AUTO_BUF struct buf clashes = { 0 };
	const char *name;
	json_t *value;

	if (store_text_check(entry, err) < 0)
		return -1;
	if (json_object_size(edit->before) && !json_object_size(entry->fields)) {
		json_object_clear(edit->before);
		return err_set(err, "somebody else has removed it meanwhile");
	}
	json_object_update(names, edit->after);
	json_object_foreach(names, name, value) {
		if (is_same(edit->before, edit->after, name) ||
		    is_same(entry->fields, edit->after, name))
			continue;
		if (!is_same(edit->before, entry->fields, name)) {
			buf_printf(&clashes, "%s%s", clashes.len ? ", " : "", name);
			copy_field(edit->before, entry->fields, name);
		}
		copy_field(entry->fields, edit->after, name);
	}
	if (clashes.len)
		return err_set(err, "somebody else has changed %s meanwhile", clashes.data);
	return json_object_size(entry->fields) ? 0 : err_set(err, "no field would be left");
}

static int save(struct keyring *keyring, const char *path, const char *file, json_t *before,
		struct err *err)
{
	AUTO_JSON json_t *after = json_object();
	AUTO_BUF struct buf text = { 0 };

	if (file_read(file, STORE_TEXT_BYTES, &text, err) < 0 ||
	    store_text_read(&text, FILE_NAME, after, err) < 0)
		return -1;
	if (!json_equal(before, after))
		return store_update(keyring, path, merge, &(struct edit){ before, after }, err);
	log_info("%s is unchanged", path);
	return 0;
}

/* So that a slip does not cost all that was typed. */
static bool wants_another_try(const struct err *err)
{
	char answer[16];

	if (!isatty(STDIN_FILENO))
		return false;
	log_error("%s", err->text);
	fputs("Edit it again? [Y/n] ", stderr);
	return fgets(answer, sizeof(answer), stdin) && *answer != 'n' && *answer != 'N';
}

/* EDITOR is a shell command, as for git and crontab. The file's name stays out of that text. */
static int run_editor(const char *file, struct err *err)
{
	const char *editor = getenv("EDITOR");
	AUTO_FREE char *command =
		xasprintf("%s \"$LEASEFS_EDITED\"", editor && *editor ? editor : "vi");

	setenv("LEASEFS_EDITED", file, 1);
	if (system(command) != 0) /* NOLINT(cert-env33-c) */
		return err_set(err, "the editor failed; EDITOR names it");
	return 0;
}

static int write_file(const char *file, const struct entry *entry, struct err *err)
{
	AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	AUTO_BUF struct buf text = { 0 };

	if (store_text_write(entry, &text, err) < 0)
		return err_wrap(err, "use `store patch`");
	if (fd < 0 || file_write_all(fd, buf_str(&text), text.len) < 0)
		return err_sys(err, "cannot write %s", file);
	return 0;
}

int store_edit(struct keyring *keyring, const char *path, struct err *err)
{
	AUTO_PRIVATE_DIR struct private_dir dir = { 0 };
	AUTO_ENTRY struct entry entry = { 0 };
	AUTO_FREE char *file = NULL;

	if (private_dir_make(&dir, err) < 0 ||
	    (store_get(keyring, path, &entry, err) < 0 && err->code != ENOENT) ||
	    store_text_check(&entry, err) < 0)
		return -1;
	if (!entry.fields)
		entry.fields = json_object();
	file = disk_join(dir.path, FILE_NAME);
	if (write_file(file, &entry, err) < 0)
		return -1;
	while (run_editor(file, err) == 0) {
		if (save(keyring, path, file, entry.fields, err) == 0)
			return 0;
		if (!wants_another_try(err))
			break;
	}
	return err_wrap(err, "nothing was changed");
}
