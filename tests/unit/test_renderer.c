/* A real renderer behind a real server: what it can do, and how it ends. */
#include "backend/base/file.h"
#include "mount/render/client.h"
#include "mount/render/confine.h"
#include "mount/render/server.h"
#include "mount/render/templates.h"
#include "tests/unit/template_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char own_file[] = "/tmp/leasefs-renderer-XXXXXX";
static int own_descriptor;

static long open_a_file(void)
{
	return open(own_file, O_RDONLY);
}

static long read_an_inherited_file(void)
{
	char byte;

	return read(own_descriptor, &byte, 1);
}

static long open_a_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static long run_a_program(void)
{
	return execl("/bin/true", "true", NULL);
}

static long make_a_process(void)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(0);
	return pid;
}

static pid_t test_pid;

static long signal_the_test(void)
{
	return kill(test_pid, 0) < 0 ? syscall(SYS_tgkill, test_pid, test_pid, 0) : 0;
}

static long map_code(void)
{
	return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
			       MAP_FAILED
		       ? -1
		       : 0;
}

static long change_a_limit(void)
{
	return setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
}

/* The errno of `attempt` in a new process, or 0. */
static int errno_of(long (*attempt)(void), bool confined)
{
	int pair[2], code = 0;
	struct err err;
	pid_t pid;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	pid = fork();
	if (pid == 0) {
		code = confined && render_confine(pair[1], &err) < 0 ? -1
		       : attempt() < 0                               ? errno
								     : 0;
		syscall(SYS_exit_group, write(pair[1], &code, sizeof(code)) < 0);
	}
	close(pair[1]);
	assert_true(read(pair[0], &code, sizeof(code)) >= 0);
	close(pair[0]);
	assert_int_equal(waitpid(pid, &pair[0], 0), pid);
	assert_int_equal(pair[0], 0);
	return code;
}

static void a_renderer_can_reach_nothing_but_its_socket(void **state UNUSED)
{
	static long (*const attempts[])(
		void) = { open_a_file,    read_an_inherited_file, open_a_socket, run_a_program,
			  make_a_process, signal_the_test,        map_code,      change_a_limit };

	test_pid = getpid();
	own_descriptor = mkstemp(own_file);
	for (size_t i = 0; i < ARRAY_LEN(attempts); i++) {
		assert_int_equal(errno_of(attempts[i], false), 0);
		assert_int_equal(errno_of(attempts[i], true), EPERM);
	}
	assert_int_equal(close(own_descriptor) + unlink(own_file), 0);
}

#ifndef __SANITIZE_ADDRESS__
static long map_much(void)
{
	return mmap(NULL, RENDER_MEMORY_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
			       MAP_FAILED
		       ? -1
		       : 0;
}

static void a_renderer_has_a_limit_on_memory(void **state UNUSED)
{
	assert_int_equal(errno_of(map_much, false), 0);
	assert_int_equal(errno_of(map_much, true), ENOMEM);
}
#endif

static pid_t server;
static struct task_rendering rendering;
static struct task_spec *spec;
static struct buf text;
static struct err err;

static int start_server(void **state UNUSED)
{
	int pair[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	server = fork();
	if (server == 0) {
		close_all_but(&pair[1], 1);
		render_serve(pair[1]);
	}
	close(pair[1]);
	render_client_attach(pair[0]);
	return 0;
}

/* It must end by itself, once its socket is closed. */
static int stop_server(void **state UNUSED)
{
	int status;

	render_client_attach(-1);
	assert_int_equal(waitpid(server, &status, 0), server);
	render_templates.end(&rendering);
	task_spec_free(spec);
	spec = NULL;
	buf_free(&text);
	return status;
}

/* The server's only child, or 0. */
static pid_t renderer_pid(void)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", server, server);
	AUTO_BUF struct buf children = { 0 };

	assert_int_equal(file_read(path, 100, &children, &err), 0);
	return (pid_t)strtol(buf_str(&children), NULL, 10);
}

static void await_no_renderer(void)
{
	for (msec_t end = clock_awake() + 20 * SECOND; renderer_pid(); usleep(1000))
		assert_true(clock_awake() < end);
}

static atomic_bool cancelled;
static int signal_at_lookup;

static enum template_answer look_up(void *secret, const struct query *query, json_t **value)
{
	if (signal_at_lookup)
		kill(renderer_pid(), signal_at_lookup);
	signal_at_lookup = 0;
	cancelled = streq(query->path, "cancel");
	*value = secret;
	return TEMPLATE_VALUE;
}

static enum template_result render(const char *template, msec_t time_limit_ms)
{
	AUTO_JSON json_t *secret = json_pack("{s:{s:s}}", "data", "key", "é value");
	AUTO_JSON json_t *task =
		json_pack("{s:i, s:s, s:i, s:i, s:s, s:b, s:{s:o}, s:[{s:s, s:s}], s:[[s, i, i]]}",
			  "format", 1, "name", "t", "uid", 1, "gid", 1, "provider", "vault",
			  "sandboxed", true, "inherited", "RAW", task_spec_bytes("\xff", 1),
			  "blocks", "name", "f", "template", template, "origins", "t", 1, 1);
	struct template_input input = { .lookup = look_up,
					.context = secret,
					.provider = PROVIDER_VAULT,
					.time_limit_ms = time_limit_ms,
					.cancelled = &cancelled };
	struct template_output output = { 0 };
	enum template_result result;

	task_spec_free(spec);
	rendering.spec = spec = task_spec_decode(task, &err);
	assert_non_null(spec);
	assert_null(spec->blocks[0].template);
	cancelled = false;
	result = render_templates.render(&rendering, &spec->blocks[0], &input, &output, &err);
	buf_free(&text);
	text = output.text;
	return result;
}

static void a_confined_template_has_its_locale_its_variables_and_its_secrets(void **state UNUSED)
{
	assert_int_equal(render("{{ (secret `p`).Data.key | toUpper }} {{ env `RAW` }} {{ "
				"timestamp }} {{ regexMatch `\\pL` `é` }}",
				MINUTE),
			 TEMPLATE_RENDERED);
	assert_string_equal(buf_str(&text), "É VALUE \xff 1970-01-01T00:00:00Z true");
	assert_int_equal(render("{{ file `/` }}", MINUTE), TEMPLATE_FAILED);
	assert_non_null(strstr(err.text, "t:1:4: function \"file\" looks at the host"));
}

static void a_renderer_that_dies_is_the_cause_and_the_next_is_new(void **state UNUSED)
{
	signal_at_lookup = SIGKILL;
	assert_int_equal(render("{{ (secret `p`).Data.key }}", MINUTE), TEMPLATE_FAILED);
	assert_int_equal(err.code, ECHILD);
	assert_string_equal(err.text, "the renderer was killed by SIGKILL");
	assert_int_equal(render("{{ (secret `p`).Data.key }}", MINUTE), TEMPLATE_RENDERED);
}

static void a_renderer_that_hangs_or_is_not_wanted_is_killed(void **state UNUSED)
{
	assert_int_equal(render("started", MINUTE), TEMPLATE_RENDERED);
	kill(renderer_pid(), SIGSTOP);
	assert_int_equal(render("stopped", 1), TEMPLATE_FAILED);
	assert_int_equal(err.code, ETIME);
	await_no_renderer();
	signal_at_lookup = SIGSTOP;
	assert_int_equal(render("{{ secret `cancel` }}", HOUR), TEMPLATE_FAILED);
	assert_int_equal(err.code, ECANCELED);
	await_no_renderer();
}

static void a_renderer_ends_with_its_server(void **state UNUSED)
{
	siginfo_t ended;

	assert_int_equal(render("started", MINUTE), TEMPLATE_RENDERED);
	render_client_attach(-1);
	assert_int_equal(waitid(P_PID, (id_t)server, &ended, WEXITED | WNOWAIT), 0);
	assert_int_equal(render("too late", MINUTE), TEMPLATE_FAILED);
	assert_string_equal(err.text, "the renderer has ended");
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, start_server, stop_server)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_renderer_can_reach_nothing_but_its_socket),
#ifndef __SANITIZE_ADDRESS__
		cmocka_unit_test(a_renderer_has_a_limit_on_memory),
#endif
		WITH_SERVER(a_confined_template_has_its_locale_its_variables_and_its_secrets),
		WITH_SERVER(a_renderer_that_dies_is_the_cause_and_the_next_is_new),
		WITH_SERVER(a_renderer_that_hangs_or_is_not_wanted_is_killed),
		WITH_SERVER(a_renderer_ends_with_its_server),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
