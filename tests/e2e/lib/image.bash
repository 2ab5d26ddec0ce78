# Root file systems, and images made of them. Nothing is ever pulled.
#
#   rootfs_make app && rootfs_add app db-task
#   rootfs_script app /bin/entry <<<'echo "I am $PGUSER"; exec "$@"'
#   image_make localhost/app:1 app --entrypoint '["/bin/entry"]' --cmd '["sleep", "600"]' --user 1000

# Each engine has this one from its start. It has no entry point, and its command is sh.
export BUSYBOX_IMAGE=localhost/busybox:1

# rootfs_make DIR: a static busybox in /bin, a /tmp, and the users root, app (1000) and nobody.
rootfs_make() {
	rootfs_add_busybox "$1" || return
	install -d -m 1777 "$1/tmp"
	mkdir -p "$1/etc"
	printf '%s::/:/bin/sh\n' root:x:0:0 app:x:1000:1000 nobody:x:65534:65534 >"$1/etc/passwd"
	printf '%s:\n' root:x:0 app:x:1000 nogroup:x:65534 >"$1/etc/group"
}

rootfs_add_busybox() {
	need busybox && mkdir -p "$1/bin" && cp "$(command -v busybox)" "$1/bin/" || return
	busybox --list | grep -vx busybox | while read -r applet; do
		ln -sf busybox "$1/bin/$applet"
	done
}

# rootfs_add DIR PROGRAM...: puts each in /bin, with the libraries that it needs.
rootfs_add() {
	local program library
	for program in "${@:2}"; do
		program=$(command -v "$program") || return
		cp --remove-destination "$program" "$1/bin/"
		for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*'); do
			[[ -e $1$library ]] || cp -L --parents "$library" "$1"
		done
	done
}

# rootfs_script DIR PATH: standard input becomes a shell script there. It may replace an applet.
rootfs_script() {
	{ echo '#!/bin/sh' && cat; } | install -D /dev/stdin "$1/$2"
}

# image_make NAME DIR [OPTION VALUE]...: loads DIR as an image into every engine that has started.
# Only a NAME like localhost/app:1 means the same to them all, and Nomad would pull ":latest".
#
#   --entrypoint JSON, --cmd JSON   arrays of strings
#   --user USER, --env NAME=VALUE   PATH is /bin
#   --healthcheck SCRIPT            Docker runs it every second, Podman at `podman healthcheck run`
image_make() {
	local archive=$T/image.$BASHPID.tar
	image_archive "$@" >"$archive" || return
	[[ -z ${DOCKER_DIR-} ]] || docker_load <"$archive" || return
	[[ -z ${PODMAN_DIR-} ]] || podman_load <"$archive" || return
	[[ -z ${KUBERNETES_DIR-} ]] || kubernetes_load <"$archive" || return
	rm "$archive"
}

# image_archive NAME DIR [OPTION VALUE]...: prints that image, in the format of `docker save`.
image_archive() {
	local work settings
	settings=$(image_settings "${@:3}") && work=$(mktemp -d) || return
	tar -C "$2" --numeric-owner -cf "$work/layer.tar" . || return
	jq -n --argjson config "$settings" --arg machine "$(uname -m)" \
		--arg sum "$(sha256sum "$work/layer.tar" | cut -d' ' -f1)" '{
		os: "linux", architecture: ({x86_64: "amd64", aarch64: "arm64"}[$machine] // $machine),
		created: (now | todate), config: $config,
		rootfs: {type: "layers", diff_ids: ["sha256:" + $sum]} }' >"$work/image.json"
	jq -n --arg name "$1" '[{RepoTags: [$name], Config: "image.json", Layers: ["layer.tar"]}]' \
		>"$work/manifest.json"
	tar -C "$work" -c manifest.json image.json layer.tar && rm -r "$work"
}

image_settings() {
	local change settings='{"Env": ["PATH=/bin"]}'
	while (($#)); do
		case $1 in
		--entrypoint) change='.Entrypoint = ($value | fromjson)' ;;
		--cmd) change='.Cmd = ($value | fromjson)' ;;
		--user) change='.User = $value' ;;
		--env) change='.Env += [$value]' ;;
		--healthcheck) change='.Healthcheck = {Test: ["CMD-SHELL", $value], Interval: 1000000000}' ;;
		*) fail "an image has no option $1" || return ;;
		esac
		settings=$(jq --arg value "$2" "$change" <<<"$settings") && shift 2 || return
	done
	echo "$settings"
}

# busybox_archive [NAME [OPTION VALUE]...]: prints $BUSYBOX_IMAGE, or another with the same files.
busybox_archive() {
	local root=$FILE_DIR/busybox-root
	[[ -d $root ]] || rootfs_make "$root" || return
	image_archive "${1:-$BUSYBOX_IMAGE}" "$root" --cmd '["sh"]' "${@:2}"
}
