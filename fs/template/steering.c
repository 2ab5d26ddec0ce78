/* The variables by which whoever names one could choose the code that a process runs. */
#include "fs/template/template.h"

#include <fnmatch.h>

/* clang-format off */
static const char *const patterns[] = {
	/* The loader, libc, and libraries that load code. */
	"LD_*", "GLIBC_TUNABLES", "GCONV_PATH", "GETCONF_DIR", "LOCPATH", "NLSPATH", "MALLOC_*",
	"HOSTALIASES", "LOCALDOMAIN", "RES_OPTIONS", "RESOLV_HOST_CONF", "TMPDIR", "TZDIR",
	"OPENSSL_CONF*", "OPENSSL_ENGINES", "OPENSSL_MODULES", "KRB5_CONFIG", "SASL_PATH",
	"TERMINFO*", "TERMCAP", "TERMPATH",
	/* Shells, and where programs find their start-up files and helpers. */
	"PATH", "CDPATH", "FPATH", "IFS", "ENV", "BASH_*", "BASHOPTS", "SHELL", "SHELLOPTS",
	"GLOBIGNORE", "EXECIGNORE", "POSIXLY_CORRECT", "PS[0-4]", "PROMPT_COMMAND", "ZDOTDIR",
	"INPUTRC", "HOME", "XDG_*_HOME", "XDG_*_DIRS", "EDITOR", "VISUAL", "PAGER", "LESSOPEN",
	"LESSCLOSE", "*_ASKPASS", "GIT_CONFIG*", "GIT_EXEC_PATH", "GIT_EXTERNAL_DIFF",
	"GIT_PROXY_COMMAND", "GIT_SSH", "GIT_SSH_COMMAND",
	/* Interpreters. */
	"PYTHON[A-Z]*", "NODE_OPTIONS", "NODE_PATH", "NODE_REPL_EXTERNAL_MODULE", "PERL5*",
	"PERLLIB", "PERLIO*", "PERL_USE_UNSAFE_INC", "RUBYLIB", "RUBYOPT", "RUBYPATH", "RUBYSHELL",
	"RUBYGEMS_GEMDEPS", "GEM_HOME", "GEM_PATH", "BUNDLE_GEMFILE", "*JAVA_OPTIONS",
	"JAVA_TOOL_OPTIONS", "JAVA_OPTS", "JAVA_HOME", "CLASSPATH", "LUA_INIT*", "LUA_PATH*",
	"LUA_CPATH*", "PHPRC", "PHP_INI_SCAN_DIR", "TCLLIBPATH", "TCL_LIBRARY", "AWKPATH",
	"AWKLIBPATH", "DOTNET_STARTUP_HOOKS", "DOTNET_ROOT", "CORECLR_*", "ERL_*FLAGS", "ERL_LIBS",
	"R_PROFILE*", "R_ENVIRON*", "R_LIBS*",
	/* leasefs, and what it passes on from systemd. */
	"LEASEFS_*", "NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES", "WATCHDOG_PID",
	"WATCHDOG_USEC",
};
/* clang-format on */

const char *template_variable_steers(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return patterns[i];
	return NULL;
}
