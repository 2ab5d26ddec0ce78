# A host without FUSE. Load it after the harness.

# remove_fuse_device: for the rest of the file, /dev is as small as a container's.
remove_fuse_device() {
	local dev=$FILE_DIR/dev name
	mount --mkdir -t tmpfs -o mode=755 dev "$dev" &&
		mount --mkdir -t tmpfs shm "$dev/shm" || return
	for name in null zero random urandom tty fd stdin stdout stderr; do
		cp -a "/dev/$name" "$dev" || return
	done
	mount --rbind "$dev" /dev
}

# private_dirs: what leasefs has in /dev/shm.
private_dirs() {
	find /dev/shm -maxdepth 1 -name 'leasefs*'
}
