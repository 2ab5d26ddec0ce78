/* What leasefs needs of the machine. */
#include "mount/doctor/doctor.h"

#include "backend/base/limits.h"
#include "backend/store/disk.h"
#include "mount/doctor/confinement.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Several times what a daemon with a thousand secrets takes. */
#define AMPLE_LOCKED_MEMORY (64 * MIB)

static void check_kernel(struct report *report)
{
	static const struct {
		long number;
		const char *name, *since;
		const char *only_for; /* NULL if everything needs it */
	} calls[] = {
		{ SYS_memfd_create, "memfd_create", "3.17", NULL },
		{ SYS_open_tree, "open_tree", "5.2", NULL },
		{ SYS_pidfd_open, "pidfd_open", "5.3", NULL },
		{ SYS_openat2, "openat2", "5.6", NULL },
		{ SYS_mount_setattr, "mount_setattr", "5.12",
		  ", which `attach` and sandbox_socket need" },
	};
	bool complete = true;

	/* The arguments are invalid for all of them, so a call that exists does nothing. */
	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		if (syscall(calls[i].number, -1L, -1L, -1L, 0L, 0L) >= 0 || errno != ENOSYS)
			continue;
		complete = false;
		report_finding(report, calls[i].only_for ? SEVERITY_WARNING : SEVERITY_PROBLEM,
			       "the kernel lacks %s%s", calls[i].name,
			       calls[i].only_for ? calls[i].only_for : "");
		report_remedy(report,
			      "use Linux %s or later, and let the call through any seccomp filter",
			      calls[i].since);
	}
	if (complete)
		report_finding(report, SEVERITY_OK,
			       "the kernel has the mount API, pidfds and memfds");
}

static void check_children(struct report *report)
{
	if (access("/proc/thread-self/children", R_OK) == 0)
		return;
	report_finding(
		report, SEVERITY_WARNING,
		"/proc lists no children, so a notifier stops only its command's process group");
	report_remedy(report, "mount /proc, and use a kernel with CONFIG_PROC_CHILDREN");
}

static void check_locked_memory(struct report *report)
{
	void *trial =
		mmap(NULL, AMPLE_LOCKED_MEMORY, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_max >= AMPLE_LOCKED_MEMORY ||
	    mlock2(trial, AMPLE_LOCKED_MEMORY, MLOCK_ONFAULT) == 0) {
		report_finding(report, SEVERITY_OK, "memory can be locked");
	} else {
		report_finding(
			report, SEVERITY_WARNING,
			"only %llu KiB of memory can be locked, so secrets may be swapped out",
			(unsigned long long)limit.rlim_max / 1024);
		report_remedy(report,
			      "raise the limit (ulimit -l, LimitMEMLOCK=infinity), or grant "
			      "CAP_IPC_LOCK");
	}
	munmap(trial, AMPLE_LOCKED_MEMORY);
}

static void check_state_dir(struct report *report, const char *dir)
{
	AUTO_FREE char *copy = xstrdup(dir);
	char *existing = copy;
	struct err err;

	if (disk_check_root(dir, &err) < 0) {
		report_finding(report, SEVERITY_PROBLEM, "%s", err.text);
		return;
	}
	while (access(existing, F_OK) < 0 && errno == ENOENT && strlen(existing) > 1)
		existing = dirname(existing);
	if (access(existing, W_OK | X_OK) == 0) {
		report_finding(report, SEVERITY_OK, "the state directory %s can be written", dir);
		return;
	}
	report_finding(report, SEVERITY_PROBLEM, "the state directory %s: %s", dir,
		       strerror(errno));
	report_remedy(report, "make it this user's, or name another with --state-dir");
}

void doctor_check_host(struct doctor *doctor)
{
	report_heading(&doctor->report, "host");
	doctor_check_mounting(&doctor->report);
	check_kernel(&doctor->report);
	check_children(&doctor->report);
	check_locked_memory(&doctor->report);
	check_state_dir(&doctor->report, doctor->state_dir);
	doctor_check_confinement(doctor);
}
