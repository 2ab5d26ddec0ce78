/*
 * memory-scan FILE PID...: looks for each line of FILE in the memory and the memfds of the
 * processes, and prints every place with the bytes around it. Exits as grep does.
 */
#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHUNK MIB
#define CONTEXT 40

static char **needles;
static size_t needle_count, longest;
static bool found;

static void give_up(const char *what)
{
	perror(what);
	exit(2);
}

static void show(const char *place, const char *chunk, size_t len, size_t at, size_t needle_len)
{
	printf("%s: ", place);
	for (size_t i = at < CONTEXT ? 0 : at - CONTEXT; i < len && i < at + needle_len + CONTEXT;
	     i++)
		putchar(isprint((unsigned char)chunk[i]) ? chunk[i] : '.');
	putchar('\n');
	found = true;
}

/* Stops where the file ends, or at a mapping that can't be read. */
static void scan(int fd, off_t start, off_t end, const char *place)
{
	AUTO_FREE char *chunk = xcalloc(CHUNK + longest, 1);

	for (; start < end; start += (off_t)CHUNK) {
		size_t left = (size_t)(end - start);
		ssize_t len =
			pread(fd, chunk, left < CHUNK + longest ? left : CHUNK + longest, start);

		if (len <= 0)
			return;
		for (size_t i = 0; i < needle_count; i++) {
			size_t needle_len = strlen(needles[i]);
			const char *at = chunk;

			while ((at = memmem(at, (size_t)(chunk + len - at), needles[i],
					    needle_len)))
				show(place, chunk, (size_t)len, (size_t)(at++ - chunk), needle_len);
		}
	}
}

/* Only the pages that are in memory or swap: most of the worker's heap was never touched. */
static void scan_touched(int memory, int pagemap, off_t start, off_t end, const char *place)
{
	off_t page = getpagesize(), from = start;
	size_t count = (size_t)((end - start) / page), size = count * sizeof(uint64_t);
	AUTO_FREE uint64_t *entries = xcalloc(count + 1, sizeof(*entries));

	if (pread(pagemap, entries, size, start / page * (off_t)sizeof(*entries)) != (ssize_t)size)
		give_up(place);
	for (size_t i = 0; i <= count; i++, start += page) {
		if (entries[i] >> 62)
			continue;
		if (from < start)
			scan(memory, from, start, place);
		from = start + page;
	}
}

static void scan_mappings(const char *pid)
{
	AUTO_FREE char *maps_path = xasprintf("/proc/%s/maps", pid);
	AUTO_FREE char *memory_path = xasprintf("/proc/%s/mem", pid);
	AUTO_FREE char *pagemap_path = xasprintf("/proc/%s/pagemap", pid);
	AUTO_CLOSE int memory = open(memory_path, O_RDONLY), pagemap = open(pagemap_path, O_RDONLY);
	AUTO_BUF struct buf maps = { 0 };
	struct err err;

	if (memory < 0 || file_read(maps_path, MIB, &maps, &err) < 0 || !maps.len)
		give_up(memory_path);
	for (char *rest = maps.data, *line, *at; *(line = strsep(&rest, "\n"));) {
		off_t start = strtoll(line, &at, 16), end = strtoll(at + 1, &at, 16);
		AUTO_FREE char *place = xasprintf("%s %s", pid, line);

		/* Reading a hole of a memfd through its mapping would allocate it. */
		if (str_after(at, " rw") && !strstr(at, "/memfd:"))
			scan_touched(memory, pagemap, start, end, place);
	}
}

static void scan_memfds(const char *pid)
{
	AUTO_FREE char *pattern = xasprintf("/proc/%s/fd/*", pid);
	glob_t links;

	if (glob(pattern, 0, NULL, &links) != 0)
		give_up(pattern);
	for (size_t i = 0; i < links.gl_pathc; i++) {
		char target[64] = "";
		AUTO_CLOSE int fd = -1;

		if (readlink(links.gl_pathv[i], target, sizeof(target) - 1) < 0 ||
		    !str_after(target, "/memfd:"))
			continue;
		if ((fd = open(links.gl_pathv[i], O_RDONLY)) < 0)
			give_up(links.gl_pathv[i]);
		for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;)
			scan(fd, start, end = lseek(fd, start, SEEK_HOLE), target);
	}
	globfree(&links);
}

int main(int argc, char **argv)
{
	AUTO_BUF struct buf list = { 0 };
	struct err err;

	if (argc < 3 || file_read(argv[1], MIB, &list, &err) < 0)
		give_up("usage: memory-scan FILE PID...");
	for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
		if (*line)
			*PUSH(needles, needle_count) = line;
		if (strlen(line) > longest)
			longest = strlen(line);
	}
	for (int i = 2; i < argc; i++) {
		scan_mappings(argv[i]);
		scan_memfds(argv[i]);
	}
	return !found;
}
