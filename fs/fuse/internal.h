/* What the files of fs/fuse share. */
#pragma once

#include "backend/base/timer.h"
#include "fs/fuse/publish.h"
#include "fs/fuse/session.h"
#include "fs/fuse/taskdir.h"

#include <fuse_lowlevel.h>
#include <linux/fuse.h>

/* It also sets how much one READ may carry. */
#define SESSION_MAX_WRITE (64 * 1024)

#define STATUS_FILE "status.json"
#define ENV_FILE "env"
#define ENVIRON_FILE ".environ"
#define CURRENT_LINK "current"
#define MANIFEST_FILE ".manifest.json"
#define GENERATION_PREFIX "generation-"
/* What the nodes of a candidate have for their generation. */
#define CANDIDATE_GENERATION ((uint64_t)INT64_MAX)
/* A placeholder is named this and its file's name; alone, it stands for any name. */
#define PLACEHOLDER_PREFIX "/"
/* The staging directory is no part of the tree, and has a number that no node reaches. */
#define STAGING_ID (UINT64_C(1) << 62)

struct taskdir {
	struct task_observer observer;
	struct task *task;
	char *name;
	enum taskdir_place place;
	struct node *root; /* NULL while an ended task's directory still has the name */

	struct publish_batch batch;
	struct timer retry, stall;
	msec_t failing_since; /* or 0 */
	/* The task's access revision when each of these was last begun. */
	uint64_t narrowed, publishing, revoked, permitted;
	struct permit *permit; /* or NULL */
	pid_t follower;        /* the thread that last opened status.json */

	uint64_t fresh_status; /* the node that holds the status as it is now, or 0 */
	msec_t fresh_status_at;
	struct publish_batch status_batch;
	struct announcement {
		enum secret_state state;
		bool ready;
		size_t withheld;
		uint64_t answers;
	} announced;
	bool has_announced;

	LIST_HEAD(, waiting_open) waiting;
};

/* kernel.c */
extern struct session_hooks kernel_hooks;
void kernel_attach(struct fuse_session *session, const struct session_hooks *hooks);
/* Once the requests that waited for the restore are answered. */
void kernel_has_resumed(void);
/* Has the kernel ask again for a node's owner and mode. */
void kernel_forget_attributes(uint64_t node);
/* The request being handled. */
const struct fuse_in_header *kernel_request(void);
void kernel_replay(const struct fuse_in_header *request);
/* Whether that request may have been left by the last worker. */
bool kernel_is_resuming(void);
void reply_stale(fuse_req_t req);
/* Tells the hooks, unless `node` holds no secret. `top` is the directory of `task`. */
void kernel_tell_open(fuse_req_t req, const struct node *top, const char *task,
		      const struct node *node, uint64_t generation, int error);
/* Tells the hooks, and the reader if `error` is not 0. */
void report_open(fuse_req_t req, const struct taskdir *dir, const struct node *node, int error);

/* early.c */
/* Whether the tree and the permits are enough to answer it, with the tasks not yet restored. */
bool early_can_answer(const struct fuse_in_header *request);

/* permits.c */
void permits_load(bool are_valid);
/* Gives a restored task the permit that the last worker left for its directory. */
void permit_claim(struct taskdir *dir);
void permits_drop_unclaimed(void);
/* Grants, renews or withdraws it, after any change to the task. */
void permit_review(struct taskdir *dir);
/* The directory above `node` that has a permit, or NULL. */
const struct node *permit_directory(const struct node *node);
/* Whether `node`, which may be NULL, can be opened without its task. */
bool permit_covers(const struct node *node);
/* As report_open(), for a node that is covered and has no task yet. */
void permit_report_open(fuse_req_t req, const struct node *node);

/* ops.c */
void ops_fill(struct fuse_lowlevel_ops *ops);

/* ops_open.c */
void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);
void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file);

/* ops_change.c: the publisher's changes, and the refusal of all others. */
void ops_add_changes(struct fuse_lowlevel_ops *ops);

/* ops_report.c */
void op_ioctl(fuse_req_t req, fuse_ino_t id, unsigned command, void *argument,
	      struct fuse_file_info *file, unsigned flags, const void *in, size_t in_size,
	      size_t out_size);

/* ops_xattr.c */
void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size);
void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size);

/* waiting.c: opens of placeholders, and requests that are postponed until the restore is over. */
void waiting_open(fuse_req_t req, struct taskdir *dir, struct node *placeholder);
/* Answers those that need wait no longer: all, if the task has ended. */
void waiting_review(struct taskdir *dir);
/* What waited under the last worker is postponed. */
void waiting_load(void);
void waiting_postpone(const struct fuse_in_header *request);
bool waiting_is_postponed(uint64_t request);
void waiting_forget(uint64_t request);
/* Offers the postponed requests, oldest first, and forgets those for which `handle` is true. */
void waiting_replay(bool (*handle)(const struct fuse_in_header *request));

/* owners.c */
struct node_attributes owners_of_directory(const struct task_spec *spec);
struct node_attributes owners_of_task_file(const struct task_spec *spec);
struct node_attributes owners_of_block(const struct block_spec *block);
/* Of `env` and `.environ`, which are no wider than their narrowest block. */
struct node_attributes owners_of_variables(const struct task_spec *spec);
/* Takes from every node the permissions that the present spec would not give, and ends such pins.
 */
void owners_narrow(struct taskdir *dir);
/* After a publication: closes, in older generations, the files of outputs that were taken away. */
void owners_revoke_older(struct taskdir *dir);

/* layout.c: the nodes that a task should have. */
/* Finds or makes the task's directory, and puts in it what is there before any value. */
void layout_skeleton(struct taskdir *dir);
/* Starts, in `dir->batch`, the changes that show the current generation. */
void layout_generation(struct taskdir *dir);
/* Once those are made: gives the directories their owners, and drops needless placeholders. */
void layout_finish(struct taskdir *dir);
/* Shows the candidate, if there is one, and no other. */
void layout_candidate(struct taskdir *dir);
/* Stages status.json as it is now; NULL if the linked one is the same and `always` is false. */
struct node *layout_stage_status(struct taskdir *dir, bool always);
/* The directory that holds the tasks of `place`, or NULL while there is none. */
struct node *layout_parent(enum taskdir_place place);

/* taskdir.c */
/* Brings status.json up to date, if that is what `name` in `parent` is. */
void taskdir_before_lookup(struct node *parent, const char *name);
/* Whoever reads the status of a task that is not ready is waiting for it. */
void taskdir_note_waiting(struct taskdir *dir);

/* pins.c */
/* The task that an open of `node` pins a generation of, or NULL. */
struct taskdir *pins_task_of(const struct node *node);
/* 0, or an errno. */
int pins_add(struct taskdir *dir, const struct node *node, pid_t thread, pid_t process);
/* Closes any handle, and ends the pin or the notifier's line that it may be. */
void pins_close(struct handle *handle);
void pins_restore(void);

/* meaning.c */
struct node *taskdir_meta_directory(const struct taskdir *dir);
/* The path of a node within its task's directory `top`, or within its generation's. */
void taskdir_path(const struct node *top, const struct node *node, struct buf *path);
/* Whether it is, or stands for, `env` or `.environ`. */
bool taskdir_holds_variables(const struct taskdir *dir, const struct node *node);
/* The generation that it is, or for a candidate would be, part of. */
uint64_t taskdir_generation(const struct taskdir *dir, const struct node *node);
struct block_view taskdir_block(const struct taskdir *dir, const struct node *node);
bool taskdir_withholds(const struct taskdir *dir, const struct node *node);
/* Whether it is the status or a manifest. */
bool taskdir_holds_no_secret(const struct node *node);
