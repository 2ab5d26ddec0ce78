#include "backend/base/text.h"
#include "backend/store/maintenance.h"
#include "mount/cli/command.h"
#include "mount/cli/keyring_option.h"

#include <inttypes.h>
#include <stdio.h>

static int list(struct keyring *keyring, bool as_json, struct err *err)
{
	AUTO_JSON json_t *keys = maintenance_list(keyring, err);
	AUTO_BUF struct buf text = { 0 };
	size_t index;
	json_t *key;

	if (!keys)
		return -1;
	if (as_json) {
		json_write(&text, keys);
		puts(buf_str(&text));
		return 0;
	}
	printf("%-16s  %-7s  %7s  %-7s  %s\n", "KEY", "STATE", "ENTRIES", "WRAPPED", "CREATED");
	json_array_foreach(keys, index, key) {
		const char *created = json_get_str(key, "created_at");
		const char *wrapped = json_get_bool(key, "wrapped") ? "yes" : "no";

		printf("%s  %-7s  %7" PRId64 "  %-7s  %s\n", json_get_str(key, "id"),
		       json_get_str(key, "state"), json_get_int(key, "entries", 0),
		       created ? wrapped : "-", created ? created : "-");
	}
	return 0;
}

static int rotate(struct keyring *keyring, bool as_json UNUSED, struct err *err)
{
	char id[KEY_ID_LEN + 1];

	if (maintenance_rotate(keyring, id, err) < 0)
		return -1;
	printf("key %s is active\n", id);
	return 0;
}

static int run_over_files(int (*act)(struct keyring *, struct maintenance_report *, struct err *),
			  const char *done, struct keyring *keyring, struct err *err)
{
	struct maintenance_report report = { 0 };
	int result = act(keyring, &report, err);
	AUTO_NAMES struct names faults = report.faults;

	for (size_t i = 0; i < faults.count; i++)
		puts(faults.at[i]);
	if (result == 0 || report.done)
		printf("%zu file%s %s\n", report.done, text_plural(report.done), done);
	if (result < 0 || !faults.count)
		return result;
	return err_set(err,
		       "%zu file%s can't be read; restore from a backup, or replace entries with "
		       "`leasefs store put`",
		       faults.count, text_plural(faults.count));
}

static int rekey(struct keyring *keyring, bool as_json UNUSED, struct err *err)
{
	return run_over_files(maintenance_rekey, "rekeyed", keyring, err);
}

static int verify(struct keyring *keyring, bool as_json UNUSED, struct err *err)
{
	return run_over_files(maintenance_verify, "verified", keyring, err);
}

static int prune(struct keyring *keyring, bool as_json UNUSED, struct err *err)
{
	AUTO_NAMES struct names pruned = { 0 };
	int result = maintenance_prune(keyring, &pruned, err);

	for (size_t i = 0; i < pruned.count; i++)
		printf("key %s is pruned\n", pruned.at[i]);
	if (result == 0 && !pruned.count)
		puts("nothing to prune: every key is active or in use");
	return result;
}

static const struct action {
	const char *name;
	int (*run)(struct keyring *keyring, bool as_json, struct err *err);
} actions[] = {
	{ "ls", list },     { "rotate", rotate }, { "rekey", rekey },
	{ "prune", prune }, { "verify", verify },
};

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "key-file", required_argument, NULL, 'k' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	AUTO_KEYRING struct keyring *keyring = NULL;
	const struct action *action = NULL;
	const char *key_file = NULL;
	bool as_json = false;
	struct err err;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		if (option == 'k')
			key_file = optarg;
		else
			as_json = true;
	}
	for (size_t i = 0; i < ARRAY_LEN(actions); i++)
		if (streq(argv[optind], actions[i].name))
			action = &actions[i];
	if (!action || optind + 1 != argc)
		return command_usage("keyring takes one of ls, rotate, rekey, prune and verify");
	if (as_json && action->run != list)
		return command_usage("--json is for `keyring ls`");
	keyring = keyring_from_option(key_file);
	if (action->run(keyring, as_json, &err) == 0)
		return EXIT_SUCCESS;
	fflush(stdout);
	err_wrap(&err, "keyring %s", action->name);
	return command_fail(EXIT_FAILURE, &err);
}

const struct command cmd_keyring = {
	.name = "keyring",
	.summary = "Manage the keys that seal the store and the lease state",
	.help = "Usage: leasefs keyring ls [--json] | rotate | rekey | prune | verify\n\n"
		"Manages the keys that seal the store and the lease state. Each action is safe\n"
		"while leasefs runs, and safe to interrupt.\n\n"
		"  ls      list the keys, and how many files need each\n"
		"  rotate  make a new key, which seals all later writes\n"
		"  rekey   seal every file with the active key\n"
		"  prune   delete the keys that no file needs\n"
		"  verify  open every file, and name those that can't be read\n\n"
		"Options:\n"
		"  --json           print the list as JSON\n" KEYRING_OPTIONS_HELP "\n"
		"Example:\n"
		"  leasefs keyring rotate && leasefs keyring rekey && leasefs keyring prune\n",
	.run = run,
};
