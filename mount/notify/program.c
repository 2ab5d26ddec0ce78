#include "mount/notify/program.h"

#include "backend/base/log.h"
#include "backend/base/map.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void put_variable(struct map *variables, char *variable)
{
	map_put(variables, variable, strcspn(variable, "="), variable);
}

static char **make_environment(const struct notify_command *command, const struct buf *own)
{
	struct map variables = { 0 };

	for (char *const *at = command->environment; at && *at; at++)
		put_variable(&variables, *at);
	for (size_t at = 0; at < own->len; at += strlen(own->data + at) + 1)
		if (strchr(own->data + at, '='))
			put_variable(&variables, own->data + at);
	put_variable(&variables, xasprintf("LEASEFS_DIR=%s", command->dir));
	return (char **)map_values(&variables);
}

/* A name that is not set stays ${NAME}, and a value is not looked at again. */
static char *expand(const char *word)
{
	struct buf out = { 0 };

	for (const char *start, *end;
	     (start = strstr(word, NOTIFY_REFERENCE)) && (end = strchr(start, '}'));
	     word = end + 1) {
		const char *inside = start + strlen(NOTIFY_REFERENCE);
		AUTO_FREE char *name = xmemdup(inside, (size_t)(end - inside));

		buf_add(&out, word, (size_t)(start - word));
		if (getenv(name))
			buf_add_str(&out, getenv(name));
		else
			buf_printf(&out, "${%s}", name);
	}
	buf_add_str(&out, word);
	return buf_take(&out);
}

static char **copy_words(char *const *argv, bool expanding)
{
	char **words = NULL;
	size_t count = 0;

	do
		*PUSH(words, count) = expanding ? expand(*argv) : *argv;
	while (*++argv);
	*PUSH(words, count) = NULL;
	return words;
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

_Noreturn void program_execute(const struct notify_command *command, char *const *argv,
			       const struct buf *variables)
{
	bool is_command = argv == command->argv;
	sigset_t none;
	char **words;
	int cause;

	environ = make_environment(command, variables);
	words = copy_words(argv, is_command && command->expand);
	if (is_command && command->lookup)
		words[0] = look_up(words[0], command->lookup);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(words[0], words);
	cause = errno;
	/* Not its expanded name, which may hold a secret. */
	log_error("cannot run %s: %s", argv[0], strerror(cause));
	_exit(cause == ENOENT ? 127 : 126);
}
