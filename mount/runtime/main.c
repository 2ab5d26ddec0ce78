/*
 * leasefs-runtime: an OCI runtime in front of the real one. It takes part in three commands, and
 * changes nothing for a container that does not ask. For all others it becomes the real runtime.
 */
#include "backend/base/clock.h"
#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "mount/ipc/protocol.h"
#include "mount/notify/shared_variables.h"
#include "mount/runtime/bundle.h"
#include "mount/runtime/invocation.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CONFIG "config.json"
/* The notifier has a timeout of its own. This one is for a notifier that hangs. */
#define LONGEST_START_MS (10 * MINUTE)
#define LONGEST_PAUSE_MS 100

static json_t *read_json(int dir, const char *path, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };
	json_t *json;

	if (file_read_at(dir, path, LIMIT_CONFIG_BYTES, &text, err) < 0)
		return NULL;
	json = json_parse(buf_str(&text), text.len, err);
	if (!json)
		err_wrap(err, "%s", path);
	return json;
}

/* The daemon's own, which speaks its protocol. A container on a bound directory needs no socket. */
static char *find_notifier(enum bundle_kind kind, struct err *err)
{
	AUTO_FREE char *beside = file_beside_program("/proc/self/exe", NOTIFIER_NAME);

	if (access(SANDBOX_DIRECTORY "/" NOTIFIER_NAME, X_OK) == 0)
		return xstrdup(SANDBOX_DIRECTORY "/" NOTIFIER_NAME);
	if (kind == BUNDLE_REGISTERS)
		err_sys(err, "the container sets LEASEFS_SPEC, which needs a leasefs daemon with "
			     "sandbox_socket = \"" SANDBOX_SOCKET "\": " SANDBOX_DIRECTORY
			     "/" NOTIFIER_NAME);
	else if (access(beside, X_OK) < 0)
		err_sys(err, "%s", beside);
	else
		return xstrdup(beside);
	return NULL;
}

static int create(const struct invocation *call, struct err *err)
{
	AUTO_JSON json_t *config = NULL;
	AUTO_FREE char *notifier = NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int bundle = -1;
	const char *path = ".";
	struct stat info;

	invocation_find(call, "--bundle", "-b", &path);
	bundle = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* What is wrong with a container that does not ask for leasefs is the real runtime's to
	 * say. */
	if (file_read_at(bundle, CONFIG, 4 * LIMIT_CONFIG_BYTES, &text, err) < 0 ||
	    !memmem(buf_str(&text), text.len, "\"LEASEFS_", strlen("\"LEASEFS_")))
		return 0;
	config = json_parse(buf_str(&text), text.len, err);
	if (!config)
		return err_wrap(err, "%s/" CONFIG, path);
	if (bundle_kind(config) == BUNDLE_OTHER || bundle_has_notifier(config))
		return 0;
	notifier = find_notifier(bundle_kind(config), err);
	if (!notifier || bundle_add_notifier(config, notifier, err) < 0)
		return -1;
	buf_truncate(&text, 0);
	json_write(&text, config);
	if (fstatat(bundle, CONFIG, &info, 0) < 0)
		return err_sys(err, "%s/" CONFIG, path);
	return path_replace_file(bundle, CONFIG, &text, &info, err) < 0
		       ? err_wrap(err, "%s/" CONFIG, path)
		       : 0;
}

/* The configuration of the container that `call` names, if it is ours, and its first process. */
static json_t *find_container(const struct invocation *call, pid_t *pid)
{
	AUTO_JSON json_t *state = NULL, *config = NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int bundle = -1;
	struct err ignored;

	if (invocation_state(call, &text, &ignored) == 0)
		state = json_parse(buf_str(&text), text.len, &ignored);
	*pid = (pid_t)json_get_int(state, "pid", 0);
	if (*pid <= 0 || !json_get_str(state, "bundle"))
		return NULL;
	bundle = open(json_get_str(state, "bundle"), O_PATH | O_DIRECTORY | O_CLOEXEC);
	config = read_json(bundle, CONFIG, &ignored);
	return bundle_has_notifier(config) ? json_incref(config) : NULL;
}

/* The notifier is the first process, or else that process's first child. */
static bool read_variables(pid_t first, struct buf *variables)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", first, first);
	AUTO_BUF struct buf children = { 0 };
	struct err ignored;

	return shared_variables_get(first, variables) ||
	       (file_read(path, MIB, &children, &ignored) == 0 &&
		shared_variables_get((pid_t)strtol(buf_str(&children), NULL, 10), variables));
}

static void await_command(pid_t first, int pidfd)
{
	AUTO_BUF struct buf variables = { 0 };
	struct pollfd ended = { pidfd, POLLIN, 0 };
	msec_t began = clock_awake(), waited = 0;

	while (waited < LONGEST_START_MS && !read_variables(first, &variables) &&
	       poll(&ended, 1, (int)msec_min(1 + waited / 16, LONGEST_PAUSE_MS)) <= 0)
		waited = clock_awake() - began;
}

/*
 * Exits once the command runs or the container has ended, and with success either way: an engine
 * keeps the log and restarts a container that exits, but does neither for one that fails to start.
 */
static int start(const struct invocation *call, struct err *err)
{
	pid_t starter = invocation_spawn(call, err), pid;
	AUTO_JSON json_t *config = NULL;
	int pidfd, code;

	if (starter < 0)
		return -1;
	/* Meanwhile, since asking the real runtime takes it as long as starting does. */
	config = find_container(call, &pid);
	pidfd = config ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	code = invocation_wait(starter);
	if (code == 0 && pidfd >= 0)
		await_command(pid, pidfd);
	exit(code);
}

/* The process goes to the real runtime in memory, so that no value reaches the engine's files. */
static int exec(const struct invocation *call, struct err *err)
{
	AUTO_BUF struct buf variables = { 0 }, text = { 0 };
	AUTO_JSON json_t *config = NULL, *process = NULL;
	const char *path;
	size_t word = invocation_find(call, "--process", "-p", &path);
	pid_t pid;
	int fd;

	if (!word || !(config = find_container(call, &pid)) || !read_variables(pid, &variables))
		return 0;
	process = read_json(AT_FDCWD, path, err);
	if (!process)
		return -1;
	bundle_add_variables(process, config, &variables);
	json_write(&text, process);
	fd = memfd_create("process", 0);
	if (fd < 0 || file_write_all(fd, text.data, text.len) < 0)
		return err_sys(err, "cannot hold the process in memory");
	call->argv[word] = xasprintf("%.*s/proc/self/fd/%d", (int)(path - call->argv[word]),
				     call->argv[word], fd);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*prepare)(const struct invocation *call, struct err *err);
	} commands[] = {
		{ "create", create }, { "run", create }, { "start", start }, { "exec", exec }
	};
	struct invocation call;
	struct err err;

	harden_process();
	log_set_program("leasefs-runtime");
	if (argc < 1)
		return EXIT_FAILURE;
	if (invocation_open(&call, argv, &err) < 0)
		return invocation_fail(&call, &err);
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (streq(argv[call.command], commands[i].name) &&
		    commands[i].prepare(&call, &err) < 0)
			return invocation_fail(&call, &err);
	invocation_pass_on(&call, &err);
	return invocation_fail(&call, &err);
}
