/* Tasks share bytes and the publisher, and none can tell by its budget or has to wait for another.
 */
#include "backend/base/arena.h"
#include "backend/base/loop.h"
#include "fs/fuse/publish.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cmocka.h>

#define MANY 200

static const struct node_attributes directory = { .mode = S_IFDIR | 0700, .flags = NODE_SEEN };

static struct blob *blob_of(const char *scope, char byte)
{
	struct digest digest = digest_parse(scope);
	AUTO_BUF struct buf bytes = { 0 };

	while (bytes.len < BLOB_SMALLEST)
		buf_add_char(&bytes, byte);
	return blob_share(&digest, &bytes);
}

static struct node *add_task(const char *name)
{
	struct node *node = tree_stage(tree_node(TREE_ROOT), name, &directory, NULL, NULL);

	tree_link(node);
	return node;
}

/* Detaching it frees it. */
static struct node *stage(struct node *task, const char *name, const struct blob *blob)
{
	const struct node_attributes file = { .mode = S_IFREG,
					      .flags = NODE_NO_GRACE,
					      .blob = blob };

	return tree_stage(task, name, &file, blob ? &blob->bytes : NULL, NULL);
}

static void equal_bytes_are_one_blob_only_within_a_scope(void **state UNUSED)
{
	struct blob *first = blob_of("a", 'x'), *same = blob_of("a", 'x');
	struct blob *guess = blob_of("b", 'x'), *other = blob_of("a", 'y');
	struct digest name = first->name;

	assert_ptr_equal(first, same);
	assert_ptr_not_equal(first, guess);
	assert_ptr_not_equal(first, other);
	blob_unref(first);
	assert_int_equal(same->bytes.data[0], 'x');
	blob_unref(same);
	assert_null(blob_find(name.hex));
	blob_unref(guess);
	blob_unref(other);
}

static void shared_bytes_weigh_on_each_task_once(void **state UNUSED)
{
	struct node *one = add_task("one"), *two = add_task("two");
	struct blob *blob = blob_of("a", 'x');
	size_t empty = one->weight;
	struct node *first = stage(one, "f", blob), *second = stage(two, "f", blob), *again;

	assert_ptr_equal(tree_bytes(first), tree_bytes(second));
	assert_true(one->weight > empty + BLOB_SMALLEST);
	assert_int_equal(two->weight, one->weight);
	again = stage(two, "f", blob);
	assert_true(two->weight < one->weight + BLOB_SMALLEST);
	tree_detach(first);
	assert_int_equal(one->weight, empty);
	tree_detach(second);
	assert_true(two->weight > empty + BLOB_SMALLEST);
	tree_detach(again);
	assert_int_equal(two->weight, empty);
	blob_unref(blob);
}

static void need_no_publisher(void)
{
}

static void a_small_change_passes_a_large_one_which_stays_in_order(void **state UNUSED)
{
	struct node *large = add_task("large"), *small = add_task("small");
	int sockets[2], seen = 0, before_small = MANY;
	char name[32];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
	publish_start(need_no_publisher, NULL);
	publish_attach(sockets[0], 1);
	for (int i = 0; i < MANY; i++) {
		snprintf(name, sizeof(name), "%d", i);
		publish_link(stage(large, name, NULL), NULL);
	}
	publish_link(stage(small, "f", NULL), NULL);
	for (int i = 0; i <= MANY; i++) {
		struct publish_order order;

		assert_true(recv(sockets[1], &order, sizeof(order), MSG_DONTWAIT) > 0);
		if (streq(order.path, "small/f")) {
			before_small = seen;
		} else {
			snprintf(name, sizeof(name), "large/%d", seen++);
			assert_string_equal(order.path, name);
		}
		tree_link(tree_node(order.staged));
		assert_int_equal(send(sockets[1], &(int){ 0 }, sizeof(int), 0), sizeof(int));
		loop_turn();
	}
	assert_in_range(before_small, 1, MANY / 4);
}

static int load(void **state UNUSED)
{
	struct err err;

	if (loop_init(&err) < 0 || arena_attach(arena_create(&err), &err) < 0)
		return -1;
	tree_load(&directory);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_bytes_are_one_blob_only_within_a_scope),
		cmocka_unit_test(shared_bytes_weigh_on_each_task_once),
		cmocka_unit_test(a_small_change_passes_a_large_one_which_stays_in_order),
	};

	return cmocka_run_group_tests(tests, load, NULL);
}
