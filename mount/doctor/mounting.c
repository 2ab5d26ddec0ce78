/* Whether this user can mount, and what the host's settings then do to the mount. */
#include "mount/doctor/doctor.h"

#include "backend/base/file.h"
#include "backend/base/sysctl.h"
#include "mount/ipc/instance.h"
#include "mount/keeper/fusermount.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUSERMOUNT_PROFILE "/etc/apparmor.d/fusermount3"

static void check_device(struct report *report)
{
	AUTO_CLOSE int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	int cause = errno;

	if (fd >= 0) {
		report_finding(report, SEVERITY_OK, "/dev/fuse can be opened");
		return;
	}
	report_finding(report, SEVERITY_PROBLEM, "/dev/fuse: %s", strerror(cause));
	report_remedy(report, "%s; `leasefs run --no-mount` needs no device",
		      cause == EACCES
			      ? "run as root, or open the device to users: chmod 666 /dev/fuse"
			      : "modprobe fuse; in a container, pass --device /dev/fuse");
}

/* In a child, whose new namespaces end with it. */
static bool can_mount_in(int namespaces)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(unshare(namespaces) < 0 ||
		      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0);
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* Where `leasefs run` would: a security module may judge by the place. */
static bool can_mount_with_helper(struct err *err)
{
	AUTO_FREE char *name = instance_new_name(), *path = instance_make_mountpoint(name, err);
	int fuse;

	if (!path)
		return false;
	fuse = fusermount_mount(path, err);
	if (fuse >= 0) {
		close(fuse);
		fusermount_unmount(path);
	}
	rmdir(path);
	return fuse >= 0;
}

/* Only root may ask which profiles are enforced, so this goes by the file. */
static void explain_apparmor_profile(struct report *report, enum severity severity)
{
	if (!sysctl_read("/sys/module/apparmor/parameters/enabled") ||
	    access(FUSERMOUNT_PROFILE, F_OK) < 0)
		return;
	report_finding(report, severity,
		       "AppArmor lets fusermount3 mount only where " FUSERMOUNT_PROFILE " says");
	if (severity != SEVERITY_OK)
		report_remedy(report,
			      "mount beneath /run/user/%u or your home, or add the place to "
			      "/etc/apparmor.d/local/fusermount3",
			      geteuid());
}

static void explain_apparmor_namespaces(struct report *report)
{
	if (!sysctl_read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"))
		return;
	report_finding(report, SEVERITY_WARNING,
		       "AppArmor gives this user no rights in a user namespace "
		       "(kernel.apparmor_restrict_unprivileged_userns)");
	report_remedy(report, "use fusermount3, or give leasefs a profile with the rule `userns,`");
}

static void check_right_to_mount(struct report *report)
{
	struct err helper = { .text = "root does not use fusermount3" };

	if (can_mount_in(CLONE_NEWNS)) {
		report_finding(report, SEVERITY_OK, "this user may mount");
		return;
	}
	if (geteuid() != 0 && can_mount_with_helper(&helper)) {
		report_finding(report, SEVERITY_OK, "this user may mount through fusermount3");
		explain_apparmor_profile(report, SEVERITY_OK);
		return;
	}
	if (can_mount_in(CLONE_NEWUSER | CLONE_NEWNS)) {
		report_finding(
			report, SEVERITY_OK,
			"this user may mount in a user namespace, which serves `leasefs run` (%s)",
			helper.text);
	} else {
		report_finding(report, SEVERITY_PROBLEM, "this user has no way to mount (%s)",
			       helper.text);
		report_remedy(report, "run as root (in a container, with --cap-add SYS_ADMIN), "
				      "install fuse3, or allow user namespaces");
		explain_apparmor_namespaces(report);
	}
	if (geteuid() != 0)
		explain_apparmor_profile(report, SEVERITY_WARNING);
}

static void check_selinux(struct report *report)
{
	if (!sysctl_read("/sys/fs/selinux/enforce"))
		return;
	report_finding(report, SEVERITY_WARNING,
		       "SELinux is enforcing, and labels all of the mount fusefs_t, "
		       "which a confined service may not be allowed to read");
	report_remedy(report, "allow its domain, as `setsebool -P httpd_use_fusefs on` does; "
			      "`ausearch -m avc` shows what was denied");
}

void doctor_check_mounting(struct report *report)
{
	check_device(report);
	check_right_to_mount(report);
	check_selinux(report);
}

void doctor_check_request_timeout(struct report *report, msec_t startup_timeout)
{
	const char *setting;
	msec_t limit = sysctl_longest_fuse_wait(&setting);
	char text[CLOCK_TEXT_SIZE];

	if (startup_timeout <= limit)
		return;
	report_finding(report, SEVERITY_WARNING,
		       "an open gives up before its startup_timeout, after %s (fs.fuse.%s), or the "
		       "kernel would end the mount",
		       clock_format_duration(limit, text), setting);
	report_remedy(report,
		      "lower startup_timeout, or set both fs.fuse timeouts to 0 and mount anew");
}
