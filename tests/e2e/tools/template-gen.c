/*
 * template-gen GRAMMAR SEED COUNT DIR: writes DIR/1.tpl and so on, each an expansion of @template.
 *
 * A line of the grammar is a name, a tab, and choices parted by tabs. In a choice, @name is
 * expanded, ~ stands for nothing and ¶ for a newline. A name may have several lines. Past a certain
 * depth only its first line is used, which must therefore lead to an end.
 */
#include "backend/base/file.h"
#include "backend/base/map.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define DEPTH 7

struct rule {
	char **choices;
	size_t count, shallow_count;
};

static struct map rules;
static uint64_t state;

static size_t pick(size_t count)
{
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (size_t)(state >> 33) % count;
}

static void read_rule(char *line)
{
	const char *name = strsep(&line, "\t");
	struct rule *rule = map_get_str(&rules, name);

	if (!line || *name == '#')
		return;
	if (!rule)
		map_put_str(&rules, name, rule = NEW(struct rule));
	while (line)
		*PUSH(rule->choices, rule->count) = strsep(&line, "\t");
	if (!rule->shallow_count)
		rule->shallow_count = rule->count;
}

static void expand(FILE *out, const char *text, unsigned depth)
{
	while (*text) {
		size_t len = *text == '@' ? strspn(text + 1, "abcdefghijklmnopqrstuvwxyz") : 0;
		const struct rule *rule = len ? map_get(&rules, text + 1, len) : NULL;

		if (rule) {
			expand(out,
			       rule->choices[pick(depth < DEPTH ? rule->count
								: rule->shallow_count)],
			       depth + 1);
			text += 1 + len;
		} else if (str_after(text, "¶")) {
			fputc('\n', out);
			text += strlen("¶");
		} else if (*text++ != '~') {
			fputc(text[-1], out);
		}
	}
}

int main(int argc, char **argv)
{
	AUTO_BUF struct buf grammar = { 0 };
	struct err err = { .text = "usage: template-gen GRAMMAR SEED COUNT DIR" };

	if (argc != 5 || file_read(argv[1], 1 << 20, &grammar, &err) < 0) {
		fprintf(stderr, "%s\n", err.text);
		return 2;
	}
	for (char *rest = grammar.data; rest;)
		read_rule(strsep(&rest, "\n"));
	state = strtoull(argv[2], NULL, 10);
	for (long number = 1; number <= strtol(argv[3], NULL, 10); number++) {
		AUTO_FREE char *path = xasprintf("%s/%ld.tpl", argv[4], number);
		FILE *out = fopen(path, "w");

		if (out)
			expand(out, "@template", 0);
		if (!out || fclose(out) != 0) {
			perror(path);
			return 1;
		}
	}
	return 0;
}
