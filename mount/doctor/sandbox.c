/*
 * What tasks that register themselves need, whatever starts them. Here and in engines.c a fault is
 * only a warning: the host may have no task that it concerns.
 */
#include "mount/doctor/doctor.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "mount/doctor/program.h"
#include "mount/ipc/protocol.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define RUNTIME_NAME "leasefs-runtime"
#define PROGRAM_LIMIT (64 * MIB)

static char *beside(const char *path, const char *name)
{
	AUTO_FREE char *copy = xstrdup(path);

	return xasprintf("%s/%s", dirname(copy), name);
}

/* A live socket objects to the wrong type. A real connection would be logged as a refused caller.
 */
static void check_socket(struct report *report, const char *path)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 &&
	    errno == EPROTOTYPE) {
		report_finding(report, SEVERITY_OK, "the daemon listens at %s", path);
	} else {
		report_finding(report, SEVERITY_WARNING, "cannot connect to %s: %s", path,
			       strerror(errno));
		report_remedy(report, "start the daemon, or have it read this configuration: "
				      "leasefs reload");
	}
	if (streq(path, SANDBOX_SOCKET))
		return;
	report_finding(report, SEVERITY_WARNING, RUNTIME_NAME " does not look for the daemon at %s",
		       path);
	report_remedy(report, "for containers and injected jobs, set sandbox_socket = \"%s\"",
		      SANDBOX_SOCKET);
}

/* False if either cannot be read. */
static bool files_differ(const char *one, const char *other)
{
	AUTO_BUF struct buf first = { 0 }, second = { 0 };
	struct err err;

	return file_read(one, PROGRAM_LIMIT, &first, &err) == 0 &&
	       file_read(other, PROGRAM_LIMIT, &second, &err) == 0 && !buf_equal(&first, &second);
}

static void check_notifier(struct report *report, const char *socket_path)
{
	AUTO_FREE char *copy = beside(socket_path, NOTIFIER_NAME);
	AUTO_FREE char *original = file_beside_program("/proc/self/exe", NOTIFIER_NAME);

	if (!program_exists(copy)) {
		report_finding(report, SEVERITY_WARNING, "there is no notifier to run at %s", copy);
	} else if (files_differ(copy, original)) {
		report_finding(report, SEVERITY_WARNING, "%s is not the installed notifier", copy);
	} else {
		report_finding(report, SEVERITY_OK, "the notifier is beside the socket");
		return;
	}
	if (program_exists(original))
		report_remedy(report,
			      "the daemon copies it when it starts, and on `leasefs upgrade`");
	else
		report_remedy(report, "install %s, then run `leasefs upgrade`", original);
}

/* The version is that of the runtime behind ours, so one question finds both. */
static void check_runtime(struct report *report)
{
	AUTO_FREE char *runtime = file_beside_program("/proc/self/exe", RUNTIME_NAME);
	AUTO_BUF struct buf version = { 0 };
	struct err err;

	if (!program_exists(runtime)) {
		report_finding(report, SEVERITY_WARNING, "%s is missing", runtime);
		report_remedy(report, "install it from the package, or with `make install`");
	} else if (program_ask((const char *[]){ runtime, "--version", NULL }, &version, &err) <
		   0) {
		report_finding(report, SEVERITY_WARNING, "%s has no runtime behind it: %s", runtime,
			       err.text);
		report_remedy(report, "install runc or crun, or name another in LEASEFS_RUNC");
	} else {
		report_finding(report, SEVERITY_OK, "%s is in front of %.*s", runtime,
			       (int)strcspn(buf_str(&version), "\n"), buf_str(&version));
	}
}

void doctor_check_sandboxes(struct doctor *doctor)
{
	const char *socket_path = json_get_str(doctor->config, "sandbox_socket");

	if (!socket_path) {
		report_finding(
			&doctor->report, SEVERITY_OK,
			"sandbox_socket is off; for containers and Nomad, see leasefs-setup(8)");
		return;
	}
	report_heading(&doctor->report, "sandboxes");
	check_socket(&doctor->report, socket_path);
	check_notifier(&doctor->report, socket_path);
	check_runtime(&doctor->report);
	doctor_check_engines(doctor);
}
