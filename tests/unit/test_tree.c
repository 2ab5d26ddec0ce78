/* The tree and its arena, under a worker that is killed at arbitrary instructions. */
#include "backend/base/arena.h"
#include "backend/base/timer.h"
#include "fs/fuse/tree.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define FILES 5
#define LIVES 300

static const struct node_attributes directory = { .mode = S_IFDIR | 0700 };
static const struct node_attributes file = { .mode = S_IFREG | 0400 };

/* What the workers have finished doing, kept where their deaths cannot touch it. */
static volatile struct {
	long version[FILES], held_version;
	msec_t now;
} * done;

static void fill(struct buf *bytes, long version)
{
	buf_printf(bytes, "%ld:%*s", version, (int)(version * 37 % 3000), "");
}

static bool holds(const struct node *node, long version)
{
	AUTO_BUF struct buf bytes = { 0 };

	fill(&bytes, version);
	return node && tree_size(node) == bytes.len && streq(tree_bytes(node), bytes.data);
}

static const char *name_of(long index)
{
	static const char *const names[FILES] = { "a", "b", "c", "d", "e" };

	return names[index];
}

static struct node *put(struct node *parent, const char *name, long version)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct node *node;

	fill(&bytes, version);
	node = tree_stage(parent, name, &file, &bytes, NULL);
	tree_link(node);
	return node;
}

static void do_nothing(void)
{
}

/* The newest nodes are asked for first, as readers might while the rest is still to be loaded. */
static void load(void)
{
	timer_advance(done->now);
	arena_recover();
	tree_load(&directory);
	for (uint64_t newest = arena_serial(), id = newest; id && id + 20 > newest; id--)
		tree_node(id);
	tree_load_rest(do_nothing);
}

static void pass_time(msec_t span)
{
	timer_advance(done->now += span);
	while (timer_fire_next())
		continue;
}

/* Each file is whole, and is the version that was last finished or the one after. */
static bool is_sound(void)
{
	const struct node *root = tree_node(TREE_ROOT);

	for (long i = 0; i < FILES; i++) {
		if (holds(tree_child(root, name_of(i)), done->version[i] + 1))
			done->version[i]++;
		if (!holds(tree_child(root, name_of(i)), done->version[i]))
			return false;
	}
	return tree_handle(1) && holds(tree_node(tree_handle(1)->node), done->held_version);
}

static void work_once(long step)
{
	struct node *root = tree_node(TREE_ROOT),
		    *scratch = tree_stage(root, "dir", &directory, NULL, NULL);
	long index = step % FILES;
	struct node *shown = put(root, name_of(index), done->version[index] + 1);

	done->version[index]++;
	tree_link(scratch);
	tree_link(tree_stage(scratch, "copy", &file, NULL, shown));
	tree_open(shown, 2, 0, 0);
	tree_close(tree_handle(2));
	pass_time(SECOND);
}

static int first_life(long unused UNUSED)
{
	load();
	for (long i = 0; i < FILES; i++)
		put(tree_node(TREE_ROOT), name_of(i), 0);
	tree_open(tree_child(tree_node(TREE_ROOT), "a"), 1, 0, 0);
	return 0;
}

/* The timer's signal kills it, at times while it is still loading. */
static int short_life(long microseconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = microseconds }, NULL);
	load();
	if (!is_sound())
		return 1;
	for (long step = 0;; step++)
		work_once(step);
}

/* Nothing was leaked: the root, the files, the open one, and a directory with its file. */
static int last_life(long unused UNUSED)
{
	size_t contents = 0;

	load();
	if (!is_sound())
		return 1;
	work_once(0);
	pass_time(2 * TREE_GRACE);
	for (void *block = NULL; (block = arena_next(ARENA_CONTENT, block));)
		contents++;
	return tree_node_count() == 1 + FILES + 1 + 2 && contents == FILES + 1 ? 0 : 2;
}

static int live(int (*life)(long), long argument)
{
	pid_t pid = fork();
	int status;

	if (pid == 0)
		_exit(life(argument));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	return status;
}

static void a_successor_finds_whole_files_and_no_leak(void **state UNUSED)
{
	struct err err;

	done = mmap(NULL, sizeof(*done), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	done->now = SECOND;
	assert_int_equal(arena_attach(arena_create(&err), &err), 0);
	assert_int_equal(live(first_life, 0), 0);
	for (long life = 0; life < LIVES; life++)
		assert_int_equal(live(short_life, 50 + life * 7919 % 3000), SIGALRM);
	assert_int_equal(live(last_life, 0), 0);
	assert_true(done->version[0] > 1);
}

static void freed_blocks_are_wiped_and_used_again(void **state UNUSED)
{
	static const char zeros[100];
	struct err err;
	char *block;

	assert_int_equal(arena_attach(arena_create(&err), &err), 0);
	block = arena_alloc(ARENA_RECORD, sizeof(zeros));
	memset(block, 'x', sizeof(zeros));
	assert_null(arena_next(ARENA_RECORD, NULL));
	arena_commit(block);
	assert_ptr_equal(arena_next(ARENA_RECORD, NULL), block);
	arena_free(block);
	assert_memory_equal(block, zeros, sizeof(zeros));
	assert_ptr_equal(arena_alloc(ARENA_NODE, sizeof(zeros)), block);
}

/* Every release wipes a block whose state is other than 2, unless it knows that state. */
static void a_hint_survives_but_not_as_a_live_block(void **state UNUSED)
{
	AUTO_FREE void **found = NULL;
	struct err err;
	uint8_t *hint;
	size_t count;

	assert_int_equal(arena_attach(arena_create(&err), &err), 0);
	arena_recover();
	hint = arena_alloc(ARENA_PERMIT, 1);
	arena_commit_hint(hint);
	arena_alloc(ARENA_PERMIT, 1);
	arena_recover();
	found = arena_survivors(ARENA_PERMIT, &count);
	assert_int_equal(count, 1);
	assert_ptr_equal(found[0], hint);
	assert_int_equal(hint[-8], 3);
}

static void another_format_is_refused_by_name(void **state UNUSED)
{
	struct err err;
	int fd = arena_create(&err);
	uint32_t format = ARENA_FORMAT + 1;

	assert_int_equal(pwrite(fd, &format, sizeof(format), 8), sizeof(format));
	assert_int_equal(arena_attach(fd, &err), -1);
	assert_non_null(strstr(err.text, "has format 2"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_successor_finds_whole_files_and_no_leak),
		cmocka_unit_test(freed_blocks_are_wiped_and_used_again),
		cmocka_unit_test(a_hint_survives_but_not_as_a_live_block),
		cmocka_unit_test(another_format_is_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
