#include "mount/notify/program.h"

#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/map.h"
#include "mount/notify/listeners.h"
#include "mount/notify/service_manager.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel also counts the program's path, and for a script its interpreter's. */
#define UNSEEN_BYTES (PATH_MAX + 1024)

/* What execve() is given. Both are NUL-separated. */
struct strings {
	struct buf words, environment;
};

struct program program_command(const struct notify_command *command, const struct buf *variables)
{
	return (struct program){ .command = command,
				 .argv = command->argv ? command->argv : command->kept_argv,
				 .variables = variables,
				 .notifier = getpid() };
}

struct program program_helper(const struct notify_command *command, const char *const *argv,
			      const struct pinned *pinned)
{
	uid_t uid = command->switch_user ? command->uid : geteuid();
	/* Whoever runs the command is the task's user too. But root's command may change user. */
	bool is_tasks = uid == pinned->owner || (uid != 0 && (command->argv || command->kept_argv));

	return (struct program){ .command = command,
				 .argv = (char *const *)argv,
				 .variables = is_tasks ? &pinned->variables : NULL,
				 .is_helper = true,
				 .notifier = getpid() };
}

static void strings_free(struct strings *strings)
{
	buf_free(&strings->words);
	buf_free(&strings->environment);
}

static void put_variable(struct map *variables, char *variable)
{
	map_put(variables, variable, strcspn(variable, "="), variable);
}

static void put_variables(struct map *variables, const struct buf *list)
{
	for (char *variable = NULL; (variable = argz_next(list->data, list->len, variable));)
		if (strchr(variable, '='))
			put_variable(variables, variable);
}

/* A name that is not set stays ${NAME}, and a value is not looked at again. */
static const char *expand(const char *word, const struct map *variables, struct buf *out)
{
	for (const char *start, *end;
	     (start = strstr(word, NOTIFY_REFERENCE)) && (end = strchr(start, '}'));
	     word = end + 1) {
		const char *name = start + strlen(NOTIFY_REFERENCE);
		size_t len = (size_t)(end - name);
		const char *variable = map_get(variables, name, len);

		buf_add(out, word, (size_t)(start - word));
		if (variable && variable[len])
			buf_add_str(out, variable + len + 1);
		else
			buf_printf(out, "${%.*s}", (int)len, name);
	}
	return word;
}

static void compose(const struct program *program, struct strings *out)
{
	const struct notify_command *command = program->command;
	AUTO_BUF struct buf own = { 0 };
	AUTO_FREE void **sorted = NULL;
	struct map variables = { 0 };

	for (char *const *at = command->environment; at && *at; at++)
		put_variable(&variables, *at);
	if (program->variables)
		put_variables(&variables, program->variables);
	buf_printf(&own, "LEASEFS_DIR=%s%c", command->dir, '\0');
	if (!program->is_helper) {
		service_manager_variables(program->notifier, &own);
		listeners_variables(&own);
	}
	put_variables(&variables, &own);

	for (char *const *word = program->argv; *word; word++) {
		bool expands = command->expand && !program->is_helper;
		const char *rest = expands ? expand(*word, &variables, &out->words) : *word;

		buf_add(&out->words, rest, strlen(rest) + 1);
	}
	sorted = map_values(&variables);
	for (void **variable = sorted; *variable; variable++)
		buf_add(&out->environment, *variable, strlen(*variable) + 1);
	map_clear(&variables, NULL);
}

static size_t measure(const struct buf *list, size_t *longest)
{
	size_t total = list->len;

	for (char *at = NULL; (at = argz_next(list->data, list->len, at));) {
		total += sizeof(at);
		*longest = strlen(at) > *longest ? strlen(at) : *longest;
	}
	return total;
}

int program_check_size(const struct program *program, struct err *err)
{
	CLEANUP(strings_free) struct strings strings = { 0 };
	size_t limit = (size_t)sysconf(_SC_ARG_MAX), total = UNSEEN_BYTES, longest = 0;

	compose(program, &strings);
	total += measure(&strings.words, &longest) + measure(&strings.environment, &longest);
	if (longest >= LIMIT_VARIABLE_BYTES)
		return err_set(err, "a word or a variable would pass the kernel's limit of %lu KiB",
			       LIMIT_VARIABLE_BYTES / 1024);
	if (total > limit)
		return err_set(err,
			       "its words and variables would take %zu KiB, and the kernel's limit "
			       "is %zu KiB (a quarter of `ulimit -s`)",
			       total / 1024 + 1, limit / 1024);
	return 0;
}

static bool become_user(const struct notify_command *command)
{
	/* A user namespace may forbid setgroups(), which is harmless if the user stays the same. */
	if (setgroups(command->group_count, command->groups) < 0 && command->uid != geteuid())
		return false;
	return setresgid(command->gid, command->gid, command->gid) == 0 &&
	       setresuid(command->uid, command->uid, command->uid) == 0;
}

/* The ambient set goes with the others. */
static bool clear_capabilities(void)
{
	struct __user_cap_header_struct self = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capset, &self, none) == 0;
}

void program_drop_rights(const struct program *program)
{
	const struct notify_command *command = program->command;

	if (command->switch_user && !become_user(command))
		log_error("cannot become uid %u: %s", command->uid, strerror(errno));
	else if (command->drop_capabilities && geteuid() != 0 && !clear_capabilities())
		log_error("cannot give up capabilities: %s", strerror(errno));
	else
		return;
	_exit(NOTIFY_EXIT_FAILURE);
}

static char **split(const struct buf *list)
{
	char **strings = xcalloc(argz_count(list->data, list->len) + 1, sizeof(*strings));

	argz_extract(list->data, list->len, strings);
	return strings;
}

/* As Nomad's exec driver finds a command, and makes it executable. */
static char *look_up(char *name, const char *directories)
{
	for (size_t len; *directories; directories += len + (directories[len] == ':')) {
		AUTO_FREE char *directory = xmemdup(directories, len = strcspn(directories, ":"));
		AUTO_FREE char *path = xasprintf("%s/%s", streq(directory, "/") ? "" : directory,
						 name + (*name == '/'));
		struct stat info;

		if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
			continue;
		if (access(path, X_OK) < 0)
			chmod(path, (info.st_mode & 0777) | 0111);
		return xstrdup(path);
	}
	return name;
}

static bool prepare_process(const struct program *program, int keep)
{
	int null = program->is_quiet ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

	if (program->in_directory && chdir(program->command->dir) < 0)
		return false;
	if (program->is_quiet && (dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0))
		return false;
	return program->is_helper || listeners_pass(&keep) == 0;
}

_Noreturn void program_execute(const struct program *program, int keep)
{
	const struct notify_command *command = program->command;
	char *file = program->file ? xasprintf("%s/%s", command->dir, program->file) : NULL;
	struct strings strings = { 0 };
	sigset_t none;
	char **words;
	int cause;

	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	compose(program, &strings);
	words = split(&strings.words);
	if (file && access(file, X_OK) == 0)
		words[0] = file;
	else if (command->lookup && !program->is_helper)
		words[0] = look_up(words[0], command->lookup);
	if (prepare_process(program, keep))
		execvpe(words[0], words, split(&strings.environment));
	cause = errno;
	if (cause == ENOENT && file && words[0] != file) {
		log_error("cannot run %s: it is not executable; give its block perms = \"755\"",
			  file);
		_exit(126);
	}
	/* Not its expanded name, which may hold a secret. */
	log_error("cannot run %s: %s", program->argv[0], strerror(cause));
	_exit(cause == ENOENT ? 127 : 126);
}
