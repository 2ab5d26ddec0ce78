/* Which paths Vault, Nomad and Consul are asked, and which credentials are fit to send. */
#include "backend/http/message.h"
#include "backend/provider/consul/reply.h"
#include "backend/provider/credential.h"
#include "backend/provider/nomad/reply.h"
#include "backend/provider/vault/path.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* {"alg":"EdDSA"}, {"nomad_namespace":"jobs"} and a signature of 64 zeroes. */
#define JWT                                                                                        \
	"eyJhbGciOiJFZERTQSJ9.eyJub21hZF9uYW1lc3BhY2UiOiJqb2JzIn0."                                \
	"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

static void a_path_is_routed_by_its_mount(void **state UNUSED)
{
	static const struct {
		const char *mount, *type, *version;
		enum query_kind kind;
		const char *path, *target;
		bool may_mint;
	} cases[] = {
		{ "kv/", "kv", "2", QUERY_READ, "kv/dataface/x", "kv/data/dataface/x", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/data/dataface/x", "kv/data/dataface/x", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/metadata/x", "kv/metadata/x", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/data", "kv/data/data", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/x?version=3", "kv/data/x?version=3", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/a b?c=d#%", "kv/data/a%20b%3Fc%3Dd%23%25",
		  false },
		{ "kv/", "kv", "2", QUERY_LIST, "kv", "kv/metadata/?list=true", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/x/?version=3", "kv/data/x?version=3", false },
		{ "kv/", "kv", "2", QUERY_LIST, "kv/metadata/d", "kv/metadata/d/?list=true",
		  false },
		{ "team/kv/", "kv", "2", QUERY_READ, "team/kv/x", "team/kv/data/x", false },
		{ "ns/kv/", "kv", "2", QUERY_READ, "kv/x", "kv/data/x", false },
		{ "kv/", "kv", "2", QUERY_READ, "ns/kv/x", "ns/kv/data/x", false },
		{ "kv/", "kv", NULL, QUERY_READ, "kv/x", "kv/x", false },
		{ "kv/", "kv", "2", QUERY_READ, "kv2/x", "kv2/x", true },
		{ "aws/", "aws", NULL, QUERY_READ, "aws/sts/x?ttl=1h", "aws/sts/x?ttl=1h", true },
		{ "db/", "database", NULL, QUERY_READ, "db/static-creds/x", "db/static-creds/x",
		  false },
		{ "db/", "database", NULL, QUERY_READ, "db/creds/static-creds",
		  "db/creds/static-creds", true },
		{ "db/", "database", NULL, QUERY_READ, "db/..?a=b", NULL, false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/../sys", NULL, false },
		{ "kv/", "kv", "2", QUERY_READ, "kv/..?version=1", NULL, false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_JSON json_t *body =
			json_pack("{s:{s:s, s:s, s:{s:s*}}}", "data", "path", cases[i].mount,
				  "type", cases[i].type, "options", "version", cases[i].version);
		AUTO_QUERY struct query query = { 0 };
		AUTO_ROUTE struct vault_route route = { 0 };

		query_init(&query, PROVIDER_VAULT, cases[i].kind, cases[i].path, NULL);
		vault_route(&route, &query, vault_mount_from(body, query.path));
		if (!streq(route.target, cases[i].target) || route.may_mint != cases[i].may_mint)
			fail_msg("%s gave %s", cases[i].path,
				 route.target ? route.target : "nothing");
	}
}

static void
a_variables_namespace_is_the_named_then_the_workloads_then_the_servers(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{ "a/b@prod.eu", JWT, "/v1/var/a/b?&namespace=prod&region=eu" },
		{ "a/b", JWT, "/v1/var/a/b?&namespace=jobs" },
		{ "a/b/", "token", "/v1/var/a/b/?&namespace=host" },
		{ "a?x@n&y", "token", "/v1/var/a%3Fx?&namespace=n%26y" },
		{ "a/../../agent/self", "token", NULL },
	};
	const struct nomad_settings server = { .namespace = "host" };

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_QUERY struct query query = { 0 };
		AUTO_FREE char *target = NULL;

		query_init(&query, PROVIDER_NOMAD, QUERY_READ, cases[i][0], NULL);
		target = nomad_target(&query, &server, cases[i][1]);
		if (!streq(target, cases[i][2]))
			fail_msg("%s gave %s", cases[i][0], target ? target : "nothing");
	}
}

static void a_name_or_an_option_steers_no_request_for_a_service_or_a_key(void **state UNUSED)
{
	static const struct {
		enum provider_kind provider;
		enum query_kind kind;
		const char *path, *target;
	} cases[] = {
		{ PROVIDER_NOMAD, QUERY_DISCOVER, "web@eu",
		  "/v1/service/web?&namespace=jobs&region=eu" },
		{ PROVIDER_NOMAD, QUERY_DISCOVER, "@eu", "/v1/services?&namespace=jobs&region=eu" },
		{ PROVIDER_NOMAD, QUERY_DISCOVER, "2|a@&b|web",
		  "/v1/service/web?&choose=2%7Ca%40%26b&namespace=jobs" },
		{ PROVIDER_NOMAD, QUERY_DISCOVER, "../jobs", NULL },
		{ PROVIDER_CONSUL, QUERY_READ, "a/b c~d", "/v1/kv/a/b%20c~d?&dc=home&ns=host" },
		{ PROVIDER_CONSUL, QUERY_READ, "a/?raw&token=t&ns=n#@far",
		  "/v1/kv/a/?recurse&dc=far&ns=n%23" },
		{ PROVIDER_CONSUL, QUERY_LIST, "a?partition=p",
		  "/v1/kv/a?recurse&dc=home&ns=host&partition=p" },
		{ PROVIDER_CONSUL, QUERY_LIST, "a/../../acl/tokens", NULL },
		{ PROVIDER_CONSUL, QUERY_DISCOVER, "web?peer=p@far~n",
		  "/v1/health/service/web?&dc=far&ns=host&peer=p&near=n" },
		{ PROVIDER_CONSUL, QUERY_DISCOVER, "", "/v1/catalog/services?&dc=home&ns=host" },
	};
	const struct consul_settings consul = { .datacenter = "home", .namespace = "host" };

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_QUERY struct query query = { 0 };
		AUTO_FREE char *target = NULL;

		query_init(&query, cases[i].provider, cases[i].kind, cases[i].path, NULL);
		target = query.provider == PROVIDER_CONSUL
				 ? consul_target(&query, &consul)
				 : nomad_target(&query, &(struct nomad_settings){ 0 }, JWT);
		if (!streq(target, cases[i].target))
			fail_msg("%s gave %s", cases[i].path, target ? target : "nothing");
	}
}

static void no_first_part_of_a_token_passes_for_a_whole_one(void **state UNUSED)
{
	static const char *const tokens[] = { JWT, "0f8fad5b-d9cb-469f-a165-70867728950e" };

	for (size_t i = 0; i < ARRAY_LEN(tokens); i++) {
		assert_true(credential_is_whole(tokens[i]));
		for (size_t len = 0; len < strlen(tokens[i]); len++) {
			AUTO_FREE char *part = xmemdup(tokens[i], len);

			assert_false(credential_is_whole(part));
		}
	}
}

static void a_token_is_trimmed_and_cannot_hold_a_header(void **state UNUSED)
{
	AUTO_BUF struct buf text = { 0 };

	buf_add_str(&text, "\xef\xbb\xbf s.token\r\n\n");
	credential_trim(&text);
	assert_string_equal(buf_str(&text), "s.token");
	assert_true(credential_is_token("s.token"));
	assert_false(credential_is_token("s.token\r\nX-Vault-Namespace:root"));
}

static bool is_local(const char *text)
{
	AUTO_ADDRESS struct http_address address = { 0 };
	struct err err;

	assert_int_equal(http_address_parse(&address, text, &err), 0);
	return http_address_is_local(&address);
}

static void a_name_that_only_starts_like_loopback_is_not_local(void **state UNUSED)
{
	assert_true(is_local("http://127.1.2.3:8200"));
	assert_true(is_local("http://LocalHost"));
	assert_true(is_local("https://[::1]:8200"));
	assert_true(is_local("unix:///run/vault.sock"));
	assert_false(is_local("http://localhost.example"));
	assert_false(is_local("http://127.example"));
	assert_false(is_local("http://vault.example//localhost"));
	assert_false(is_local("http://128.0.0.1"));
}

static void no_proxy_names_domains_addresses_networks_and_ports(void **state UNUSED)
{
	static const struct {
		const char *address, *list;
		bool listed;
	} cases[] = {
		{ "https://vault.example:8200", "a, Vault.Example", true },
		{ "https://vault.example:8200", "*.example", true },
		{ "https://vault.example:8200", ".example:8200", true },
		{ "https://vault.example:8200", "*", true },
		{ "https://vault.example:8200", "example:443,ault.example,,:", false },
		{ "https://vault.example:8200", NULL, false },
		{ "https://10.1.2.3:8200", "10.1.2.3:8200", true },
		{ "https://10.1.2.3:8200", "10.0.0.0/15", true },
		{ "https://10.1.2.3:8200", "10.0.0.0/16,10.0.0.0/-1,10.1.2.3/33,::/0", false },
		{ "https://[fd00::1]:8200", "fd00:0::1", true },
		{ "https://[fd00::1]:8200", "[fd00::1]:8200", true },
		{ "https://[fd00::1]:8200", "fc00::/7", true },
		{ "https://[fd00::1]:8200", "fd00::2,[fd00::1]:1,[", false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_ADDRESS struct http_address address = { 0 };
		struct err err;

		assert_int_equal(http_address_parse(&address, cases[i].address, &err), 0);
		if (http_address_is_listed(&address, cases[i].list) != cases[i].listed)
			fail_msg("%s in %s", cases[i].address, cases[i].list);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_is_routed_by_its_mount),
		cmocka_unit_test(
			a_variables_namespace_is_the_named_then_the_workloads_then_the_servers),
		cmocka_unit_test(a_name_or_an_option_steers_no_request_for_a_service_or_a_key),
		cmocka_unit_test(no_first_part_of_a_token_passes_for_a_whole_one),
		cmocka_unit_test(a_token_is_trimmed_and_cannot_hold_a_header),
		cmocka_unit_test(no_proxy_names_domains_addresses_networks_and_ports),
		cmocka_unit_test(a_name_that_only_starts_like_loopback_is_not_local),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
