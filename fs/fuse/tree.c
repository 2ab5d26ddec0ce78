#include "fs/fuse/tree.h"

#include "backend/base/arena.h"
#include "backend/base/index.h"
#include "backend/base/timer.h"
#include "fs/fuse/content.h"

#include <string.h>
#include <sys/stat.h>

/* Detached nodes are swept together, to save wake-ups. */
#define SWEEP_SLACK 250
#define MOST_PARKED 4096
#define NODE_BYTES 256

static struct index_key id_of_record(const void *record)
{
	return (struct index_key){ ((const struct node_record *)record)->id, NULL };
}

static struct index_key id_of(const void *node)
{
	return id_of_record(((const struct node *)node)->record);
}

static struct index_key place_of(const void *node)
{
	const struct node_record *record = ((const struct node *)node)->record;

	return (struct index_key){ record->parent, record->name };
}

static struct index nodes = { .key_of = id_of }, linked = { .key_of = place_of };
static struct map handles, parked_by_name;
static struct node_list parked = TAILQ_HEAD_INITIALIZER(parked);     /* oldest first */
static struct node_list in_grace = TAILQ_HEAD_INITIALIZER(in_grace); /* oldest first */
static struct timer sweep_timer;
/* The records that the last worker left. Nothing is freed until each has its node. */
static struct index loading = { .key_of = id_of_record };
static struct node_record **survivors;
static size_t survivor_count;

static struct node *load_node(struct node_record *record);

bool tree_is_loading(void)
{
	return loading.count;
}

struct node *tree_node(uint64_t id)
{
	const struct index_key key = { id, NULL };
	struct node *node = index_get(&nodes, key);
	struct node_record *record = node ? NULL : index_get(&loading, key);

	return record ? load_node(record) : node;
}

struct node *tree_child(const struct node *directory, const char *name)
{
	return index_get(&linked, (struct index_key){ directory->record->id, name });
}

void *tree_owner(const struct node *node)
{
	while (node && !node->owner)
		node = node->parent;
	return node ? node->owner : NULL;
}

void tree_path(const struct node *node, const struct node *top, struct buf *path)
{
	if (node == top || !node->parent)
		return;
	tree_path(node->parent, top, path);
	if (node->parent != top && node->parent->parent)
		buf_add_char(path, '/');
	buf_add_str(path, node->record->name);
}

const char *tree_bytes(const struct node *node)
{
	return node->content ? node->content->bytes : "";
}

size_t tree_size(const struct node *node)
{
	return node->content ? node->content->size : 0;
}

size_t tree_node_count(void)
{
	return nodes.count;
}

/* Bytes count from the first node that has them to the last. Tasks may share large ones. */
static size_t count_beneath(const struct node *above, const struct node *node, int change,
			    bool is_alone)
{
	if (above != node && tree_size(node) >= BLOB_SMALLEST)
		is_alone = content_count_beneath(node->content, node->record->name,
						 above->record->id, change);
	return NODE_BYTES + (is_alone ? tree_size(node) : 0);
}

static struct node *index_node(struct node_record *record, struct node *parent,
			       struct content *content, bool first_with_bytes)
{
	struct node *node = NEW(struct node);

	node->record = record;
	node->parent = parent;
	node->content = content;
	TAILQ_INIT(&node->listing);
	if (parent)
		parent->dependants++;
	for (struct node *above = node; above; above = above->parent)
		above->weight += count_beneath(above, node, 1, first_with_bytes);
	index_put(&nodes, node);
	return node;
}

static struct node_record *new_record(uint64_t id, const char *name,
				      const struct node_attributes *wanted)
{
	struct node_record *record = arena_alloc(ARENA_NODE, sizeof(*record) + strlen(name) + 1);

	record->id = record->position = id;
	record->generation = wanted->generation;
	record->mtime = wanted->mtime ? wanted->mtime : clock_wall();
	record->mode = wanted->mode;
	record->uid = wanted->uid;
	record->gid = wanted->gid;
	record->flags = wanted->flags;
	memcpy(record->name, name, strlen(name) + 1);
	return record;
}

struct node *tree_stage(struct node *parent, const char *name, const struct node_attributes *wanted,
			const struct buf *data, const struct node *like)
{
	struct content *content = like ? content_ref(like->content) : NULL;
	struct node_record *record = new_record(arena_serial(), name, wanted);

	if (!like && data && data->len)
		content = content_new(data, wanted->blob);
	record->parent = parent->record->id;
	record->content = content ? content->id : 0;
	if (!record->generation)
		record->generation = parent->record->generation;
	arena_commit(record);
	return index_node(record, parent, content, !like);
}

/* A directory outlasts its children, so that their paths and owners can still be told. */
static void free_if_unused(struct node *node)
{
	while (node && node->expired && !node->opens && !node->dependants) {
		struct node *parent = node->parent;

		for (struct node *above = parent; above; above = above->parent)
			above->weight -= count_beneath(above, node, -1,
						       node->content && node->content->refs == 1);
		index_remove(&nodes, node);
		arena_free(node->record);
		content_unref(node->content);
		free(node);
		if (parent)
			parent->dependants--;
		node = parent;
	}
}

static void expire(struct node *node)
{
	TAILQ_REMOVE(&in_grace, node, link);
	node->expired = true;
	free_if_unused(node);
}

static void sweep(struct timer *timer)
{
	struct node *node;

	while ((node = TAILQ_FIRST(&in_grace)) &&
	       node->record->detached_at + TREE_GRACE <= timer_now())
		expire(node);
	if (node)
		timer_set(timer, node->record->detached_at + TREE_GRACE + SWEEP_SLACK, sweep);
}

static void expire_beneath(const struct node *top)
{
	AUTO_FREE struct node **found = NULL;
	size_t count = 0;
	struct node *node;

	TAILQ_FOREACH(node, &in_grace, link) {
		const struct node *ancestor = node;

		while (ancestor && ancestor != top)
			ancestor = ancestor->parent;
		if (ancestor)
			*PUSH(found, count) = node;
	}
	for (size_t i = 0; i < count; i++)
		expire(found[i]);
}

static void begin_grace(struct node *node)
{
	TAILQ_INSERT_TAIL(&in_grace, node, link);
	if (!timer_pending(&sweep_timer))
		timer_set(&sweep_timer, timer_now() + TREE_GRACE + SWEEP_SLACK, sweep);
}

static void unlist(struct node *node)
{
	index_remove(&linked, node);
	TAILQ_REMOVE(&node->parent->listing, node, link);
}

static bool is_parked(const struct node *node)
{
	return node->record->place == NODE_STAGED && node->record->flags & NODE_PARKS;
}

static void unlist_parked(struct node *node)
{
	map_remove_str(&parked_by_name, node->record->name);
	TAILQ_REMOVE(&parked, node, link);
}

/* The top goes first: a successor detaches whatever it finds beneath a detached node. */
void tree_detach(struct node *node)
{
	if (node->record->place == NODE_DETACHED)
		return;
	if (node->record->place == NODE_LINKED)
		unlist(node);
	if (is_parked(node))
		unlist_parked(node);
	node->record->detached_at = timer_now();
	arena_fence();
	node->record->place = NODE_DETACHED;
	arena_fence();
	while (!TAILQ_EMPTY(&node->listing))
		tree_detach(TAILQ_FIRST(&node->listing));
	begin_grace(node);
	if (node->record->flags & NODE_NO_GRACE && !tree_is_loading())
		expire_beneath(node);
}

struct node *tree_parked(const char *name)
{
	return map_get_str(&parked_by_name, name);
}

static void enlist_parked(struct node *node)
{
	if (tree_parked(node->record->name))
		tree_detach(tree_parked(node->record->name));
	map_put_str(&parked_by_name, node->record->name, node);
	TAILQ_INSERT_TAIL(&parked, node, link);
}

void tree_park(struct node *node)
{
	unlist(node);
	node->record->place = NODE_STAGED;
	enlist_parked(node);
	expire_beneath(node);
	while (parked_by_name.count > MOST_PARKED)
		tree_detach(TAILQ_FIRST(&parked));
}

static void enlist(struct node *node)
{
	struct node *parent = node->parent, *old = tree_child(parent, node->record->name),
		    *before = old;

	if (!before)
		TAILQ_FOREACH_REVERSE(before, &parent->listing, node_list, link)
			if (before->record->position <= node->record->position)
				break;
	if (before)
		TAILQ_INSERT_AFTER(&parent->listing, before, node, link);
	else
		TAILQ_INSERT_HEAD(&parent->listing, node, link);
	index_put(&linked, node);
	if (old)
		tree_detach(old);
}

/* Of two linked nodes with one name, a successor keeps the later: the one linked here. */
void tree_link(struct node *node)
{
	const struct node *old = tree_child(node->parent, node->record->name);

	if (node->parent->record->place == NODE_DETACHED) {
		tree_detach(node);
		return;
	}
	if (is_parked(node))
		unlist_parked(node);
	node->record->flags &= (uint8_t) ~(NODE_PARKS | NODE_DOOMED | NODE_NO_GRACE);
	if (old)
		node->record->position = old->record->position;
	arena_fence();
	node->record->place = NODE_LINKED;
	arena_fence();
	enlist(node);
}

struct handle *tree_handle(uint64_t id)
{
	return map_get(&handles, &id, sizeof(id));
}

static void index_handle(struct handle *handle, struct node *node)
{
	map_put(&handles, &handle->id, sizeof(handle->id), handle);
	node->opens++;
}

struct handle *tree_open(struct node *node, uint64_t request, pid_t pid, uid_t uid)
{
	struct handle *handle;

	if (tree_handle(request))
		return NULL;
	handle = arena_alloc(ARENA_HANDLE, sizeof(*handle));
	*handle =
		(struct handle){ .id = request, .node = node->record->id, .pid = pid, .uid = uid };
	arena_commit(handle);
	index_handle(handle, node);
	return handle;
}

void tree_close(struct handle *handle)
{
	struct node *node = tree_node(handle->node);

	map_remove(&handles, &handle->id, sizeof(handle->id));
	arena_free(handle);
	node->opens--;
	free_if_unused(node);
}

struct handle **tree_handles(void)
{
	return (struct handle **)map_values(&handles);
}

/* By position, then by age: each then joins the end of its directory, after any that it replaces.
 */
static int compare_for_loading(const void *left, const void *right)
{
	const struct node_record *a = *(struct node_record *const *)left;
	const struct node_record *b = *(struct node_record *const *)right;

	if (a->position != b->position)
		return a->position < b->position ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

static bool is_replaced(struct node_record *record, const struct node *parent)
{
	const struct node *namesake = tree_child(parent, record->name);

	return namesake && compare_for_loading(&namesake->record, &record) > 0;
}

static struct node *load_node(struct node_record *record)
{
	struct node *parent = tree_node(record->parent);
	struct content *content = content_claim(record->content);
	/* The loading itself has a reference. */
	struct node *node = index_node(record, parent, content, content && content->refs == 2);

	if (record->id == TREE_ROOT)
		return node;
	if (is_parked(node)) {
		enlist_parked(node);
		return node;
	}
	if (record->place == NODE_LINKED && parent && parent->record->place != NODE_DETACHED &&
	    !is_replaced(record, parent)) {
		enlist(node);
		return node;
	}
	if (record->place != NODE_DETACHED)
		record->detached_at = timer_now();
	record->place = NODE_DETACHED;
	if (record->detached_at + TREE_GRACE > timer_now())
		begin_grace(node);
	else
		TAILQ_INSERT_HEAD(&in_grace, node, link);
	return node;
}

void tree_load_rest(void (*meanwhile)(void))
{
	if (survivor_count)
		qsort(survivors, survivor_count, sizeof(*survivors), compare_for_loading);
	for (size_t i = 0; i < survivor_count; i++) {
		tree_node(survivors[i]->id);
		meanwhile();
	}
	free(survivors);
	index_clear(&loading);
	content_load_end();
	sweep(&sweep_timer);
}

static struct node_attributes private_directory;

struct node_attributes tree_private_directory(void)
{
	return private_directory;
}

void tree_load(const struct node_attributes *root)
{
	size_t count;
	AUTO_FREE struct handle **open = (struct handle **)arena_survivors(ARENA_HANDLE, &count);

	private_directory = (struct node_attributes){ .mode = S_IFDIR | 0700,
						      .uid = root->uid,
						      .gid = root->gid };
	survivors = (struct node_record **)arena_survivors(ARENA_NODE, &survivor_count);
	index_reserve(&loading, survivor_count);
	for (size_t i = 0; i < survivor_count; i++)
		index_put(&loading, survivors[i]);
	content_load_begin();
	for (size_t i = 0; i < count; i++)
		index_handle(open[i], tree_node(open[i]->node));
	if (!tree_node(TREE_ROOT)) {
		struct node_record *record = new_record(TREE_ROOT, "", root);

		record->place = NODE_LINKED;
		record->flags = NODE_SEEN;
		arena_commit(record);
		index_node(record, NULL, NULL, false);
	}
}
