#include "mount/cli/status_view.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define HEADING "leasefs 1.0 on /m: keeper 1, worker 2\n"

/* Half a second into 1970-01-02, and 100 s after the boot. */
static const struct status_view plain = { .wall = DAY + 500, .now = 100 * SECOND };

/* `members` are JSON with ' for ". */
static void expect_view(struct status_view view, const char *members, const char *expected)
{
	AUTO_FREE char *text = xasprintf(
		"{'version': '1.0', 'mountpoint': '/m', 'keeper_pid': 1, 'worker_pid': 2, %s}",
		members);
	AUTO_BUF struct buf out = { 0 };
	AUTO_JSON json_t *status = NULL;
	struct err err;

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	status = json_parse(text, strlen(text), &err);
	assert_non_null(status);
	status_view_render(&view, status, &out);
	assert_string_equal(buf_str(&out), expected);
}

static void trouble_comes_first_and_columns_align(UNUSED void **state)
{
	expect_view(
		plain,
		"'tasks': [{'name': 'a10', 'state': 'fresh', 'ready': true},"
		"{'name': 'a9', 'state': 'fresh', 'ready': true, 'generation': 3, 'secrets': ["
		" {'provider': 'vault', 'path': 'db/creds/é', 'state': 'fresh', 'lease_id': 'x',"
		"  'expires_at': '1970-01-02T01:05:07Z', 'next_attempt_at': "
		"'1970-01-02T00:30:00Z'},"
		" {'provider': 'local', 'path': 'unused', 'state': 'pending'}],"
		" 'files': [{'path': 'a/file/that/is/not/listed', 'state': 'fresh'}]},"
		"{'name': 'z', 'state': 'missing', 'ready': false, 'secrets': ["
		" {'provider': 'nomad', 'path': 'v', 'state': 'fresh', 'poll_ms': 5000},"
		" {'provider': 'vault', 'path': 'kv/z', 'state': 'missing', 'error': 'none there',"
		"  'next_attempt_at': '1970-01-02T00:00:01Z'}],"
		" 'files': [{'path': 'z', 'state': 'missing', 'error': 'none there'},"
		"  {'path': 'app.env', 'state': 'failed', 'error': 'no field b'}]}]",
		HEADING "3 tasks: 1 missing, 2 fresh\n"
			"\n"
			"z: missing, not ready\n"
			"  vault  kv/z        missing   next attempt in 1s\n"
			"         none there\n"
			"  nomad  v           fresh     polled every 5s: all watches are taken\n"
			"  file   app.env     failed\n"
			"         no field b\n"
			"\n"
			"a9: fresh, generation 3\n"
			"  local  unused      pending   not read yet\n"
			"  vault  db/creds/é  fresh     ends in 1h 5m, next check in 30m\n"
			"\n"
			"a10: fresh\n");
}

static void an_outage_shows_its_length_and_what_has_ended(UNUSED void **state)
{
	expect_view(
		plain,
		"'worker_restarts': 1, 'servers': [{'provider': 'local', 'up': true},"
		"{'provider': 'vault', 'address': 'https://v', 'up': false, 'error': 'sealed',"
		" 'down_for_ms': 125300, 'revocations_due': 2, 'unseen_credentials': 1}],"
		"'tasks': [{'name': 'a', 'state': 'expired', 'ready': false, 'secrets': ["
		"{'provider': 'vault', 'path': 'db', 'state': 'expired', 'error': 'sealed',"
		" 'expires_at': '1970-01-01T23:59:50Z', 'next_attempt_at': '1970-01-02T00:00:00Z'}"
		"]}]",
		"leasefs 1.0 on /m: keeper 1, worker 2, 1 worker restart\n"
		"vault https://v: down for 2m 5s, 2 revocations queued, 1 lost answer may have "
		"minted a credential\n"
		"  sealed\n"
		"1 task: 1 expired\n"
		"\n"
		"a: expired, not ready\n"
		"  vault  db  expired   ended 10s ago, next attempt now\n"
		"         sealed\n");
}

static void one_task_shows_its_files_lease_ids_and_pins(UNUSED void **state)
{
	struct status_view view = plain;

	view.detailed = true;
	expect_view(view,
		    "'tasks': [{'name': 'a', 'state': 'fresh', 'ready': true, 'generation': 7,"
		    "'environment_behind': true,"
		    "'secrets': [{'provider': 'vault', 'path': 'db', 'state': 'fresh',"
		    " 'lease_id': 'db/x1'}], 'files': [{'path': 'db/user', 'state': 'fresh'}],"
		    "'generations': [{'generation': 6, 'pinned_by': [99999998, 99999999],"
		    " 'ends_boot_ms': 120900}, {'generation': 7, 'pinned_by': []}]}]",
		    HEADING
		    "\n"
		    "a: fresh, generation 7, environment behind\n"
		    "  vault  db       fresh\n"
		    "         db/x1\n"
		    "  file   db/user  fresh\n"
		    "  generation 6 is still pinned by 99999998, 99999999; its lease ends in "
		    "20s\n");
}

static void a_change_is_mentioned_only_when_it_is_in_trouble(UNUSED void **state)
{
	expect_view(
		plain,
		"'tasks': [{'name': 'a', 'state': 'fresh', 'ready': true, 'applied': true,"
		" 'unapplied': null, 'rejected': [], 'action_error': null, 'notes': []},"
		"{'name': 'b', 'state': 'fresh', 'ready': true, 'applied': false,"
		" 'unapplied': 'no notifier', 'notes': ['no notifier', 'no lock']},"
		"{'name': 'c', 'state': 'fresh', 'ready': true, 'applied': false,"
		" 'unapplied': 'exit 3', 'action_error': 'exit 3'},"
		"{'name': 'd', 'state': 'stale', 'ready': true, 'applied': true, 'rejected': ["
		" {'block': 'x', 'error': 'rejected: 1'}, {'block': 'y', 'error': 'rejected: 1'}],"
		" 'files': [{'path': 'x', 'state': 'stale', 'error': 'rejected: 1'}]}]",
		HEADING "4 tasks: 1 stale, 3 fresh; 2 with a failed change\n"
			"\n"
			"d: stale\n"
			"  x: rejected: 1\n"
			"  y: rejected: 1\n"
			"\n"
			"c: fresh, not applied\n"
			"  action failed: exit 3\n"
			"\n"
			"b: fresh, not applied\n"
			"  not applied: no notifier\n"
			"  note: no lock\n"
			"\n"
			"a: fresh\n");
}

static void a_name_cannot_drive_the_terminal(UNUSED void **state)
{
	expect_view(plain,
		    "'tasks': [{'name': 'a\\u001b[2J', 'state': 'new\\n', 'ready': true, 'files': ["
		    "{'path': '\\r', 'state': 'failed', 'error': 'x\\ny: fresh'}]}]",
		    HEADING "1 task: 1 unknown\n"
			    "\n"
			    "a\\x1b[2J: new\\x0a\n"
			    "  file   \\x0d  failed\n"
			    "         x\\x0ay: fresh\n");
}

static void a_watched_screen_never_scrolls(UNUSED void **state)
{
	AUTO_BUF struct buf all = { 0 }, part = { 0 };
	const char *text = "\033[1;31mééé\033[0m\n123456\nthird\n";

	status_view_fit(text, 6, 4, &all);
	assert_string_equal(buf_str(&all),
			    "\033[1;31mééé\033[0m\033[K\n123456\033[K\nthird\033[K\n");
	status_view_fit(text, 3, 4, &part);
	assert_string_equal(buf_str(&part), "\033[1;31mééé\033[0m\033[K\n(2 more lines)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(trouble_comes_first_and_columns_align),
		cmocka_unit_test(an_outage_shows_its_length_and_what_has_ended),
		cmocka_unit_test(one_task_shows_its_files_lease_ids_and_pins),
		cmocka_unit_test(a_change_is_mentioned_only_when_it_is_in_trouble),
		cmocka_unit_test(a_name_cannot_drive_the_terminal),
		cmocka_unit_test(a_watched_screen_never_scrolls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
