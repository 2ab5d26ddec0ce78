#include "mount/keeper/confine.h"

#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/well_known.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/landlock.h"
#include "mount/keeper/share.h"
#include "mount/keeper/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Nomad's tasks run as this. */

#define AS_ROOT "it runs as root, without capabilities"
#define NO_LANDLOCK "it has no Landlock rules"
#define NO_SECCOMP "it has no seccomp filter"

static int capabilities(long call, struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3])
{
	return (int)syscall(
		call, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, sets);
}

static uint32_t own_capabilities(void)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	capabilities(SYS_capget, sets);
	return sets[0].permitted;
}

/* `kept` is a mask of capabilities. Only a process with CAP_SETPCAP can empty its bounding set. */
static int drop_rights(const struct account *account, uint32_t kept, struct err *err)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	uid_t uid = account->uid;
	gid_t gid = account->gid;

	sets[0].effective = sets[0].permitted = kept & own_capabilities();
	for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	if (uid != geteuid() && (prctl(PR_SET_KEEPCAPS, 1L) < 0 || setgroups(0, NULL) < 0 ||
				 setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
		return err_sys(err, "cannot become uid %u", uid);
	if (capabilities(SYS_capset, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(err, "cannot give up capabilities");
	harden_process();
	return 0;
}

/* By trying: a user namespace or a filter can forbid it too. The keeper must still kill it. */
static bool can_become(const struct account *account)
{
	pid_t child = own_capabilities() & 1U << CAP_KILL ? fork() : -1;
	struct err ignored;
	int status;

	if (child == 0)
		_exit(drop_rights(account, 0, &ignored) < 0);
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int find_user(struct account *account, struct err *err)
{
	const struct passwd *user = getpwnam(WORKER_USER);

	if (!user)
		return err_set(err, "there is no user " WORKER_USER);
	*account = (struct account){ .uid = user->pw_uid, .gid = user->pw_gid };
	if (!account->uid || !account->gid || account->uid == NOBODY || account->gid == NOBODY)
		return err_set(err, "the user " WORKER_USER " has root's or nobody's uid or group");
	if (!can_become(account))
		return err_set(err, "the keeper lacks CAP_SETUID, CAP_SETGID or CAP_KILL");
	return 0;
}

struct account confine_choose_account(const char *state_dir)
{
	struct account own = { .uid = geteuid(), .gid = getegid() }, other;
	AUTO_BUF struct buf list = { 0 };
	struct err ignored;

	if (own.uid != 0)
		return own;
	/* That list is made from records, while only root has written them. */
	if (find_user(&other, &own.why_root) == 0 &&
	    file_list_read(state_dir, FILE_LIST_LASTING, &list, &own.why_root) == 0 &&
	    share_state(state_dir, &other, "", &own.why_root) == 0)
		return other;
	share_state(state_dir, &own, "", &ignored);
	return own;
}

static void lacks(json_t *gaps, const char *what, const struct err *why)
{
	AUTO_FREE char *sentence = xasprintf("%s: %s", what, why->text);

	json_array_append_new(gaps, json_text(sentence));
}

json_t *confine_foresee(void)
{
	json_t *gaps = json_array();
	struct account account;
	struct err why;
	AUTO_CLOSE int rules = -1;

	if (geteuid() == 0 && find_user(&account, &why) < 0)
		lacks(gaps, AS_ROOT, &why);
	if ((rules = landlock_for_renderer(&why)) < 0)
		lacks(gaps, NO_LANDLOCK, &why);
	if (prctl(PR_GET_SECCOMP) < 0 && err_sys(&why, "seccomp is not available"))
		lacks(gaps, NO_SECCOMP, &why);
	return gaps;
}

int confine_worker(const struct account *account, struct worker_start *start, struct err *err)
{
	const char *state_dir = start->state_dir = start->launch->state_dir;
	AUTO_CLOSE int state = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct err why;
	AUTO_CLOSE int rules = landlock_for_worker(state_dir, &why);

	start->unconfined = json_array();
	if (drop_rights(account, 0, err) < 0)
		return -1;
	/* A directory above it is closed to this user. */
	if (access(state_dir, F_OK) < 0 && errno == EACCES && fchdir(state) == 0)
		start->state_dir = "/proc/self/cwd";
	if (account->uid == 0)
		lacks(start->unconfined, AS_ROOT, &account->why_root);
	if (landlock_enforce(rules, &why) < 0)
		lacks(start->unconfined, NO_LANDLOCK, &why);
	if (syscalls_restrict(FILTER_WORKER, &why) < 0)
		lacks(start->unconfined, NO_SECCOMP, &why);
	return 0;
}

int confine_publisher(const struct account *account, int root, bool writes, struct err *err)
{
	const struct account own = { .uid = geteuid(), .gid = getegid() };
	uint32_t kept = 1U << CAP_DAC_OVERRIDE | (writes ? 1U << CAP_CHOWN | 1U << CAP_FOWNER : 0);
	AUTO_CLOSE int rules = landlock_for_publisher(root, writes, err);

	if (drop_rights(writes ? &own : account, kept, err) < 0)
		return -1;
	landlock_enforce(rules, err);
	syscalls_restrict(writes ? FILTER_MIRROR : FILTER_PUBLISHER, err);
	return 0;
}

int confine_renderer(const struct account *account, struct err *err)
{
	AUTO_CLOSE int rules = landlock_for_renderer(err);

	harden_raise_lock_limit();
	if (drop_rights(account, 0, err) < 0)
		return -1;
	landlock_enforce(rules, err);
	syscalls_restrict(FILTER_RENDERER, err);
	return 0;
}
