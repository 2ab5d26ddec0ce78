/*
 * The mount's nodes and open handles. They live in the arena, so a successor worker answers for the
 * same inode numbers and bytes. Loop thread.
 *
 * A node's bytes never change. It is made staged, linked into its directory, and detached when it
 * is replaced or removed; it is freed once it has been detached for a while and is not open.
 * Numbers are never reused, so the kernel's FORGET counts, which a crash would upset, are not
 * needed.
 */
#pragma once

#include "backend/base/blob.h"
#include "backend/base/clock.h"
#include "backend/base/map.h"

#include <sys/queue.h>
#include <sys/types.h>

#define TREE_ROOT 1
/* How long a detached node can still be opened, by a path walk that passed it just in time. */
#define TREE_GRACE (5 * SECOND)

enum node_place { NODE_STAGED, NODE_LINKED, NODE_DETACHED };

enum node_flag {
	NODE_UNLISTED = 1,
	NODE_VOLATILE = 2,    /* the kernel asks again at every lookup */
	NODE_PLACEHOLDER = 4, /* stands for a file without a value */
	NODE_SEEN = 8,        /* the kernel knows it, so changes to it must go through the kernel */
	NODE_DOOMED = 16,     /* the publisher is about to remove it */
	NODE_NO_GRACE = 32,   /* once it is detached, all beneath it that is not open is freed */
	NODE_REVOKED = 64,    /* in an older generation, and nobody's to read any more */
	NODE_PARKS = 128,     /* removing it parks it; while it is staged, it is parked */
};

/* A stored format. */
struct node_record {
	uint64_t id, parent, content;
	uint64_t position;   /* its readdir offset, which a replacement inherits */
	uint64_t generation; /* of the generation's directory that it is or is in, or 0 */
	int64_t mtime, detached_at;
	uint32_t mode, uid, gid;
	uint8_t place, flags;
	char name[];
};

struct node {
	struct node_record *record;
	struct node *parent;
	struct content *content;
	TAILQ_HEAD(node_list, node) listing; /* the linked children, by position */
	TAILQ_ENTRY(node) link;              /* in that, or among the detached or the parked */
	void *owner;                         /* set on a task's directory */
	uint32_t opens, dependants;          /* handles; nodes whose parent this is */
	size_t weight; /* its memory and that of all beneath, as if no other task had the same */
	uint32_t mark; /* for whoever is sweeping */
	bool expired;  /* detached for longer than TREE_GRACE */
};

struct node_attributes {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	msec_t mtime; /* 0 for now */
	uint8_t flags;
	uint64_t generation;     /* 0 for the parent's */
	const struct blob *blob; /* that holds its bytes, or NULL */
};

/* A stored format. */
struct handle {
	uint64_t id; /* of the request that opened it, so that opening twice is opening once */
	uint64_t node;
	int32_t pid;
	uint32_t uid; /* 0 if it is not known */
};

/*
 * Finds the nodes and handles in the arena, or makes the root. Until tree_load_rest() has returned,
 * nodes can only be had by number, read, opened and closed: a directory lacks children.
 */
void tree_load(const struct node_attributes *root);
/* It calls `meanwhile` after each node. */
void tree_load_rest(void (*meanwhile)(void));
bool tree_is_loading(void);

/* Of a directory that only the daemon's user, whom tree_load() was given, may enter. */
struct node_attributes tree_private_directory(void);

struct node *tree_node(uint64_t id);
struct node *tree_child(const struct node *directory, const char *name);
/* The `owner` of the node or of its nearest ancestor that has one, or NULL. */
void *tree_owner(const struct node *node);
/* Appends the path from `top` (the root, if NULL) down to `node`. */
void tree_path(const struct node *node, const struct node *top, struct buf *path);

const char *tree_bytes(const struct node *node) __attribute__((returns_nonnull));
size_t tree_size(const struct node *node);

/* A staged node. It shares the bytes of `like` if that is not NULL, and otherwise copies `data`. */
struct node *tree_stage(struct node *parent, const char *name, const struct node_attributes *wanted,
			const struct buf *data, const struct node *like);
/* Puts a staged or parked node in its directory, and detaches what had its name. */
void tree_link(struct node *node);
/* Detaches a node, staged or linked, and all beneath it. */
void tree_detach(struct node *node);
/*
 * Takes a directory out of the root and keeps it, so that its binds work again once it is linked.
 * What was detached beneath it is freed at once. The longest parked make way for others.
 */
void tree_park(struct node *node);
struct node *tree_parked(const char *name);

/* NULL if that request has its handle already. */
struct handle *tree_open(struct node *node, uint64_t request, pid_t pid, uid_t uid);
struct handle *tree_handle(uint64_t id);
void tree_close(struct handle *handle);
/* Every handle, then NULL. The caller frees the array. */
struct handle **tree_handles(void);

size_t tree_node_count(void);
