/* sockaddr: the host's addresses, chosen as go-sockaddr chooses them. */
#include "backend/base/file.h"
#include "fs/template/functions.h"
#include "fs/template/lexer.h"
#include "fs/template/regex.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

enum scope { SCOPE_PUBLIC = 1, SCOPE_PRIVATE = 2, SCOPE_UNROUTABLE = 4 };

/* RFC 6890's special blocks, as go-sockaddr lists them. The first that holds an address counts. */
static const struct {
	const char *network;
	unsigned bits;
	enum scope scope;
} blocks[] = {
	{ "0.0.0.0", 8, SCOPE_UNROUTABLE },      { "127.0.0.0", 8, SCOPE_UNROUTABLE },
	{ "169.254.0.0", 16, SCOPE_UNROUTABLE }, { "192.0.0.0", 24, SCOPE_UNROUTABLE },
	{ "192.0.2.0", 24, SCOPE_UNROUTABLE },   { "198.51.100.0", 24, SCOPE_UNROUTABLE },
	{ "203.0.113.0", 24, SCOPE_UNROUTABLE }, { "240.0.0.0", 4, SCOPE_UNROUTABLE },
	{ "::", 127, SCOPE_UNROUTABLE },         { "::ffff:0:0", 96, SCOPE_UNROUTABLE },
	{ "2001:db8::", 32, SCOPE_UNROUTABLE },  { "2001:10::", 28, SCOPE_UNROUTABLE },
	{ "fe80::", 10, SCOPE_UNROUTABLE },      { "10.0.0.0", 8, SCOPE_PRIVATE },
	{ "100.64.0.0", 10, SCOPE_PRIVATE },     { "172.16.0.0", 12, SCOPE_PRIVATE },
	{ "192.88.99.0", 24, SCOPE_PRIVATE },    { "192.168.0.0", 16, SCOPE_PRIVATE },
	{ "198.18.0.0", 15, SCOPE_PRIVATE },     { "64:ff9b::", 96, SCOPE_PRIVATE },
	{ "100::", 64, SCOPE_PRIVATE },          { "2001::", 16, SCOPE_PRIVATE },
	{ "2002::", 16, SCOPE_PRIVATE },         { "fc00::", 7, SCOPE_PRIVATE },
};

static const struct selector {
	const char *name;
	unsigned scopes;
	bool all;
	bool by_name; /* it takes a pattern for the interface's name */
} selectors[] = {
	{ "GetPrivateIP", SCOPE_PRIVATE, false, false },
	{ "GetPrivateIPs", SCOPE_PRIVATE, true, false },
	{ "GetPublicIP", SCOPE_PUBLIC, false, false },
	{ "GetPublicIPs", SCOPE_PUBLIC, true, false },
	{ "GetInterfaceIP", SCOPE_PUBLIC | SCOPE_PRIVATE, false, true },
	{ "GetInterfaceIPs", SCOPE_PUBLIC | SCOPE_PRIVATE | SCOPE_UNROUTABLE, true, true },
};

struct address {
	char text[INET6_ADDRSTRLEN];
	/* The default route's interface, then IPv4, then larger networks, then the kernel's order.
	 */
	uint64_t rank;
};

static const unsigned char *bytes_of(const struct sockaddr *address, int family)
{
	if (family == AF_INET)
		return (const void *)&((const struct sockaddr_in *)(const void *)address)->sin_addr;
	return ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr.s6_addr;
}

static bool bit_of(const unsigned char *bytes, unsigned bit)
{
	return bytes[bit / 8] & 0x80U >> bit % 8;
}

static enum scope scope_of(int family, const unsigned char *bytes, unsigned prefix)
{
	for (size_t i = 0; i < ARRAY_LEN(blocks); i++) {
		unsigned char network[sizeof(struct in6_addr)];
		unsigned same = 0;

		if (inet_pton(family, blocks[i].network, network) != 1)
			continue;
		while (same < prefix && bit_of(bytes, same) == bit_of(network, same))
			same++;
		if (same >= blocks[i].bits)
			return blocks[i].scope;
	}
	return SCOPE_PUBLIC;
}

static void find_default_interface(char name[IF_NAMESIZE])
{
	AUTO_BUF struct buf table = { 0 };
	struct str rest, line;
	struct err err;

	if (file_read("/proc/thread-self/net/route", LIMIT_FILE_BYTES, &table, &err) < 0)
		buf_free(&table);
	for (rest = str_of_buf(&table); str_cut(rest, str_of("\n"), &line, &rest);) {
		AUTO_FREE char *text = xmemdup(line.data, line.len);
		char mask[9];

		if (sscanf(text, "%15s 00000000 %*s %*s %*s %*s %*s %8s", name, mask) == 2 &&
		    streq(mask, "00000000"))
			return;
	}
	name[0] = '\0';
}

static int compare_ranks(const void *left, const void *right)
{
	const struct address *a = left, *b = right;

	return (a->rank > b->rank) - (a->rank < b->rank);
}

static void add_addresses(struct run *run, struct buf *out, const struct ifaddrs *entry,
			  const struct selector *selector, struct str pattern)
{
	bool for_host = !selector->all && !selector->by_name;
	AUTO_FREE struct address *found = NULL;
	char usual[IF_NAMESIZE] = "";
	size_t count = 0;

	if (for_host)
		find_default_interface(usual);
	for (; entry; entry = entry->ifa_next) {
		int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : 0;
		struct str name = { entry->ifa_name, strcspn(entry->ifa_name, ":") };
		unsigned bits = family == AF_INET ? 32 : 128, prefix = 0;
		struct address *address;

		if ((family != AF_INET && family != AF_INET6) ||
		    (for_host && !(entry->ifa_flags & IFF_UP)) ||
		    (selector->by_name && !regex_matches(run, pattern, name)))
			continue;
		while (prefix < bits && bit_of(bytes_of(entry->ifa_netmask, family), prefix))
			prefix++;
		if (!(scope_of(family, bytes_of(entry->ifa_addr, family), prefix) &
		      selector->scopes))
			continue;
		address = PUSH(found, count);
		address->rank = (uint64_t)!str_is(name, usual) << 48 | (uint64_t)bits << 40 |
				(uint64_t)prefix << 32 | count;
		inet_ntop(family, bytes_of(entry->ifa_addr, family), address->text,
			  sizeof(address->text));
	}
	if (count)
		qsort(found, count, sizeof(*found), compare_ranks);
	for (size_t i = 0; i < count && (i == 0 || selector->all); i++)
		buf_printf(out, "%s%s", i ? " " : "", found[i].text);
}

/* Upstream's arguments are the text of an action. Only a name, perhaps with a string, is taken. */
static const struct selector *read_selector(struct run *run, struct str text, struct value *pattern)
{
	struct lexer lexer = { .source = text, .right = str_of("}}"), .in_action = true };
	struct token name = lexer_next(&lexer), next = lexer_next(&lexer);
	bool has_pattern = next.kind == TOKEN_STRING && !lexer_constant(&next, &run->pool, pattern);

	if (has_pattern)
		next = lexer_next(&lexer);
	for (size_t i = 0; i < ARRAY_LEN(selectors) && next.kind == TOKEN_CLOSE; i++)
		if (str_is(name.text, selectors[i].name) && selectors[i].by_name == has_pattern)
			return &selectors[i];
	return NULL;
}

static struct value fn_sockaddr(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf text = { 0 }, out = { 0 };
	struct value pattern = value_zero(&type_string);
	const struct selector *selector;
	struct ifaddrs *interfaces;

	for (size_t i = 0; i < args->count && run_fits(run, text.len); i++) {
		str_append(&text, args->at[i].str);
		buf_add_char(&text, ' ');
	}
	buf_add_str(&text, "}}");
	selector = read_selector(run, str_of_buf(&text), &pattern);
	if (!selector)
		return run_fail(run, "it knows only GetPrivateIP, GetPublicIP and GetInterfaceIP "
				     "\"NAME\", and each with a final s");
	run->output->used_host = true;
	if (!run_work(run, MIB) || getifaddrs(&interfaces) < 0)
		return run_fail(run, "cannot list the host's addresses: %m");
	add_addresses(run, &out, interfaces, selector, pattern.str);
	freeifaddrs(interfaces);
	return value_from_buf(run, &out);
}

const struct function functions_sockaddr[] = {
	{ "sockaddr", "ss*", fn_sockaddr, 0, FUNCTION_SOURCE | FUNCTION_HOST },
	{ 0 },
};
