/* open-path read|append|mkdir PATH: does that through the opener, and prints its refusal. */
#include "backend/base/file.h"
#include "backend/base/path.h"

#include <fcntl.h>
#include <stdio.h>

static int act(const char *verb, const char *path, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;

	if (streq(verb, "mkdir"))
		return path_make_dirs(path, 0750, err);
	if (streq(verb, "read"))
		return path_read(path, 65536, &text, err) < 0 ? -1 : fputs(buf_str(&text), stdout);
	fd = path_open(path, O_WRONLY | O_APPEND | O_CREAT, 0600, err);
	return fd < 0 ? -1 : file_write_all(fd, "line\n", 5);
}

int main(int argc, char **argv)
{
	struct err err = { .text = "usage: open-path read|append|mkdir PATH" };

	if (argc == 3 && act(argv[1], argv[2], &err) >= 0)
		return 0;
	fprintf(stderr, "%s\n", err.text);
	return 1;
}
