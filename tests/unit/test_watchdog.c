#include "backend/base/arena.h"
#include "backend/base/harden.h"
#include "backend/base/thread.h"
#include "mount/ipc/launch.h"
#include "mount/tasks/history.h"
#include "mount/tasks/watchdog.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct fault {
	void (*happen)(void);
	int signal;
};

static void touch_forbidden_page(void)
{
	*(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

static void overrun_stack(void)
{
	for (;;)
		*(volatile char *)__builtin_alloca(1024) = 0;
}

static void forbidden_call(void)
{
	raise(SIGSYS);
}

static const struct fault faults[] = {
	{ touch_forbidden_page, SIGSEGV },
	{ overrun_stack, SIGSEGV },
	{ abort, SIGABRT },
	{ forbidden_call, SIGSYS },
};

static const struct fault *fault;
static sem_t busy;
static struct worker_start start;

static void *work_for_ever(void *task)
{
	watchdog_in_hand(task);
	sem_post(&busy);
	pause();
	return NULL;
}

static void *fail_on(void *task)
{
	watchdog_in_hand(task);
	fault->happen();
	_exit(0);
}

static int status_of(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

/* A worker that fails on `task`, while its other threads work on tasks that are sound. */
static void lose_worker(char *task, bool on_loop)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		harden_process();
		signal(fault->signal, SIG_DFL);
		sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
		sem_init(&busy, 0, 0);
		watchdog_start(&start);
		watchdog_in_hand("on-loop");
		thread_start(work_for_ever, (char[]){ "on-thread" });
		sem_wait(&busy);
		if (on_loop)
			fail_on(task);
		thread_run(fail_on, task, 60 * SECOND);
		_exit(0);
	}
	status = status_of(child);
	assert_true(WIFSIGNALED(status));
	assert_int_equal(WTERMSIG(status), fault->signal);
	start.deaths.faults_in_a_row++;
}

enum blamed { POISON = 1, BYSTANDER = 2 };

static int blamed_by_successor(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		watchdog_start(&start);
		_exit(POISON * watchdog_is_culprit("poison") +
		      BYSTANDER *
			      (watchdog_is_culprit("on-loop") || watchdog_is_culprit("on-thread")));
	}
	status = status_of(child);
	assert_true(WIFEXITED(status));
	start.deaths.faults_in_a_row = 0;
	return WEXITSTATUS(status);
}

static char poison[] = "poison";

static void only_the_task_of_the_thread_that_failed_is_blamed(void **unused UNUSED)
{
	for (fault = faults; fault < faults + ARRAY_LEN(faults); fault++) {
		for (int on_loop = 0; on_loop <= 1; on_loop++) {
			lose_worker(poison, on_loop);
			lose_worker(poison, on_loop);
			assert_int_equal(blamed_by_successor(), POISON);
		}
	}
}

static void faults_outside_any_task_blame_none(void **unused UNUSED)
{
	fault = faults;
	lose_worker(NULL, false);
	lose_worker(NULL, false);
	assert_int_equal(blamed_by_successor(), 0);
}

static void faults_that_are_not_in_a_row_blame_none(void **unused UNUSED)
{
	fault = faults;
	lose_worker(poison, false);
	lose_worker(NULL, false);
	lose_worker(poison, false);
	assert_int_equal(blamed_by_successor(), 0);
}

static int attach_arena(void **unused UNUSED)
{
	struct err err;

	if (arena_attach(arena_create(&err), &err) < 0)
		return -1;
	history_get();
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_task_of_the_thread_that_failed_is_blamed),
		cmocka_unit_test(faults_outside_any_task_blame_none),
		cmocka_unit_test(faults_that_are_not_in_a_row_blame_none),
	};

	return cmocka_run_group_tests(tests, attach_arena, NULL);
}
