#include "backend/http/message.h"

#include "backend/http/libcurl.h"

#include <argz.h>
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#define LONGEST_RETRY_AFTER (5 * MINUTE)

json_t *http_json(const struct http_response *response)
{
	struct err ignored;

	return response->is_parsed
		       ? json_incref(response->parsed)
		       : json_parse(buf_str(&response->body), response->body.len, &ignored);
}

const char *http_header(const struct http_response *response, const char *name)
{
	const struct buf *headers = &response->headers;
	size_t len = strlen(name);

	for (const char *line = NULL; (line = argz_next(headers->data, headers->len, line));)
		if (strncasecmp(line, name, len) == 0 && line[len] == ':')
			return line + len + 1 + strspn(line + len + 1, " \t");
	return NULL;
}

int64_t http_header_number(const struct http_response *response, const char *name)
{
	const char *text = http_header(response, name);

	if (!text || text[strspn(text, "0123456789")] || strlen(text) > 18)
		return 0;
	return strtoll(text, NULL, 10);
}

msec_t http_date(const struct http_response *response)
{
	const char *text = http_header(response, "Date");
	struct err err;
	msec_t seconds = text && libcurl_load(&err) == 0 ? curl.getdate(text, NULL) : 0;

	return seconds > 0 && seconds < NEVER / SECOND ? seconds * SECOND : 0;
}

msec_t http_retry_after(const struct http_response *response)
{
	return msec_min(http_header_number(response, "Retry-After"), LONGEST_RETRY_AFTER / SECOND) *
	       SECOND;
}

void http_add_encoded(struct buf *out, const char *text, size_t len, const char *keep)
{
	for (size_t i = 0; i < len; i++) {
		unsigned char byte = (unsigned char)text[i];

		if (byte && byte < 0x80 &&
		    (isalnum(byte) || strchr("-._~", byte) || strchr(keep, byte)))
			buf_add_char(out, text[i]);
		else
			buf_printf(out, "%%%02X", byte);
	}
}

void http_add_parameter(struct buf *out, const char *name, const char *value)
{
	if (!value || !*value)
		return;
	buf_printf(out, "&%s=", name);
	http_add_encoded(out, value, strlen(value), "");
}

bool http_path_is_plain(const char *path)
{
	do {
		size_t len = strcspn(path, "/");

		if (len <= 2 && strspn(path, ".") == len)
			return false;
		path += len + (path[len] == '/');
	} while (*path);
	return true;
}

static char *url_part(CURLU *url, CURLUPart which)
{
	char *part = NULL, *copy;

	curl.url_get(url, which, &part, CURLU_DEFAULT_PORT);
	copy = xstrdup(part ? part : "");
	curl.free(part);
	return copy;
}

static void url_cleanup(CURLU **url)
{
	if (*url)
		curl.url_cleanup(*url);
}

int http_address_parse(struct http_address *address, const char *text, struct err *err)
{
	const char *socket = str_after(text, "unix://");
	CLEANUP(url_cleanup) CURLU *url = NULL;

	if (libcurl_load(err) < 0)
		return -1;
	url = curl.url();
	if (socket && *socket) {
		address->socket = xstrdup(socket);
		address->origin = xstrdup(text);
		text = "http://localhost";
	}
	address->tls = strncasecmp(text, "https://", 8) == 0;
	if ((!address->tls && strncasecmp(text, "http://", 7) != 0) ||
	    curl.url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) != CURLUE_OK)
		return err_set(err, "the address is not an http://, https:// or unix:// URL "
				    "without a user name");
	address->host = url_part(url, CURLUPART_HOST);
	address->port = url_part(url, CURLUPART_PORT);
	address->path = url_part(url, CURLUPART_PATH);
	for (size_t len = strlen(address->path); len && address->path[len - 1] == '/';)
		address->path[--len] = '\0';
	if (!address->origin)
		address->origin = xasprintf("%s://%s:%s", address->tls ? "https" : "http",
					    address->host, address->port);
	return 0;
}

bool http_address_is_local(const struct http_address *address)
{
	struct in_addr ip;

	if (inet_pton(AF_INET, address->host, &ip) == 1)
		return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(address->host, "localhost") == 0 || streq(address->host, "[::1]");
}

/* As IPv6, into which an IPv4 address is mapped. Returns how many bits were written, or 0. */
static long parse_ip(const char *text, size_t len, struct in6_addr *ip)
{
	size_t brackets = len > 1 && *text == '[';
	AUTO_FREE char *bare = xmemdup(text + brackets, len - 2 * brackets);

	*ip = (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff } };
	if (inet_pton(AF_INET, bare, ip->s6_addr + 12) == 1)
		return 32;
	return inet_pton(AF_INET6, bare, ip) == 1 ? 128 : 0;
}

static bool is_in_network(const char *host, const char *network)
{
	size_t len = strcspn(network, "/");
	struct in6_addr ours, theirs;
	long bits = parse_ip(network, len, &theirs);
	long prefix = network[len] ? 128 - bits + strtol(network + len + 1, NULL, 10) : 128;

	if (!bits || bits != parse_ip(host, strlen(host), &ours) || prefix < 128 - bits ||
	    prefix > 128)
		return false;
	for (long bit = 0; bit < prefix; bit++)
		if ((ours.s6_addr[bit / 8] ^ theirs.s6_addr[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

static bool is_in_domain(const char *host, const char *domain)
{
	size_t len = strlen(domain += strspn(domain, "*.")), host_len = strlen(host);

	return len && len <= host_len && strcasecmp(host + host_len - len, domain) == 0 &&
	       (len == host_len || host[host_len - len - 1] == '.');
}

bool http_address_is_listed(const struct http_address *address, const char *no_proxy)
{
	AUTO_FREE char *list = xstrdup(no_proxy);

	for (char *rest = list, *entry; (entry = strsep(&rest, ", \t"));) {
		char *port = strrchr(entry, ':');

		/* Unless it is a colon of an IPv6 address. */
		if (port && (port == strchr(entry, ':') || port[-1] == ']')) {
			*port++ = '\0';
			if (!streq(port, address->port))
				continue;
		}
		if (streq(entry, "*") || is_in_network(address->host, entry) ||
		    is_in_domain(address->host, entry))
			return true;
	}
	return false;
}

void http_address_free(struct http_address *address)
{
	free(address->socket);
	free(address->host);
	free(address->port);
	free(address->path);
	free(address->origin);
	*address = (struct http_address){ 0 };
}
