# Shared by the scripts that run tests on another system.
# shellcheck shell=bash

# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

# Where this machine's apt gets Debian from, unless MIRROR says.
debian_mirror() {
	# shellcheck disable=SC2016 # for apt to expand
	{ echo "${MIRROR-}" && apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'; } | grep -m 1 . ||
		{ echo "apt knows no mirror of Debian here; name one with MIRROR=URL" >&2 && return 1; }
}
