#include "backend/base/procfs.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static int lifeline[2];
static sem_t forked;
static pid_t child;

/* Each lasts until the test closes the lifeline. */
static _Noreturn void linger(void)
{
	close(lifeline[1]);
	_exit((int)read(lifeline[0], &(char){ 0 }, 1));
}

/* The thread stays, or its child would pass to the main one. */
static void *start_family(void *unused)
{
	int born[2];

	if (pipe(born) < 0 || (child = fork()) < 0)
		abort();
	if (child == 0) {
		if (fork() == 0)
			setsid();
		close(born[1]);
		linger();
	}
	close(born[1]);
	(void)!read(born[0], &(char){ 0 }, 1);
	close(born[0]);
	sem_post(&forked);
	waitpid(child, NULL, 0);
	return unused;
}

static bool is_child(const struct procfs_entry *entry)
{
	return entry->pid == child;
}

static void the_descendants_of_every_thread_are_found_once(void **state UNUSED)
{
	AUTO_FREE struct procfs_entry *all = NULL, *others = NULL;
	size_t count, other_count;
	pthread_t thread;

	assert_int_equal(pipe(lifeline), 0);
	sem_init(&forked, 0, 0);
	assert_int_equal(pthread_create(&thread, NULL, start_family, NULL), 0);
	sem_wait(&forked);
	all = procfs_descendants(NULL, &count);
	others = procfs_descendants(is_child, &other_count);
	close(lifeline[1]);
	pthread_join(thread, NULL);

	assert_int_equal(count, 2);
	assert_int_equal(all[0].pid, child);
	assert_int_equal(all[1].parent, child);
	assert_int_equal(all[1].session, all[1].pid);
	assert_int_equal(other_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_descendants_of_every_thread_are_found_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
