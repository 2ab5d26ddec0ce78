#include "backend/base/address.h"

#include <arpa/inet.h>
#include <string.h>

static bool parse_host(struct address *address, const char *text, size_t len)
{
	bool bracketed = len > 1 && text[0] == '[' && text[len - 1] == ']';
	AUTO_FREE char *host = bracketed ? xmemdup(text + 1, len - 2) : xmemdup(text, len);

	*address = (struct address){ .everywhere = len == 0 };
	address->any.sa_family = bracketed ? AF_INET6 : AF_INET;
	address->len = bracketed ? sizeof(address->v6) : sizeof(address->v4);
	/* An IPv4 address has one spelling, or address_covers() would miss the other. */
	if (bracketed)
		return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1 &&
		       !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
	return len == 0 || inet_pton(AF_INET, streq(host, "localhost") ? "127.0.0.1" : host,
				     &address->v4.sin_addr) == 1;
}

int address_parse_listen(struct address *address, const char *text, struct err *err)
{
	const char *colon = strrchr(text, ':');
	long port = colon ? strtol(colon + 1, NULL, 10) : 0;

	if (port < 1 || port > UINT16_MAX || colon[1 + strspn(colon + 1, "0123456789")])
		return err_set(err, "the address must be HOST:PORT, with a port from 1 to 65535");
	if (!parse_host(address, text, (size_t)(colon - text)))
		return err_set(err, "the host must be an IPv4 address, an IPv6 address in "
				    "brackets, or localhost");
	/* Both families have it in the same place. */
	address->v4.sin_port = htons((uint16_t)port);
	return 0;
}

static bool is_wildcard(const struct address *address)
{
	return address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr == INADDR_ANY
						 : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

int address_parse(struct address *address, const char *text, struct err *err)
{
	if (address_parse_listen(address, text, err) < 0)
		return -1;
	if (address->everywhere)
		return err_set(err, "the address needs a host, such as 127.0.0.1");
	/* Where the kernel would take it. */
	if (is_wildcard(address) && address->any.sa_family == AF_INET)
		address->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else if (is_wildcard(address))
		address->v6.sin6_addr = in6addr_loopback;
	return 0;
}

int address_parse_url(struct address *address, const char *url, struct buf *request,
		      struct err *err)
{
	const char *host = str_after(url, "http://"), *path;
	AUTO_FREE char *authority = NULL, *with_port = NULL;

	if (!host)
		return err_set(err, "the URL must start with http://%s",
			       str_after(url, "https://") ? ": the notifier has no TLS" : "");
	for (const unsigned char *at = (const unsigned char *)url; *at; at++)
		if (*at <= ' ' || *at > '~')
			return err_set(err, "a space, a control character or a byte outside ASCII "
					    "must be written as %%XX in a URL");
	path = host + strcspn(host, "/?#");
	authority = xmemdup(host, (size_t)(path - host));
	with_port = xasprintf("%s%s", authority,
			      strchr(authority, ':') && path[-1] != ']' ? "" : ":80");
	if (address_parse(address, with_port, err) < 0)
		return -1;
	if (request)
		buf_printf(request,
			   "GET %s%.*s HTTP/1.1\r\nHost: %s\r\nUser-Agent: leasefs-notify\r\n"
			   "Accept: */*\r\nConnection: close\r\n\r\n",
			   *path == '/' ? "" : "/", (int)strcspn(path, "#"), path, authority);
	return 0;
}

uint16_t address_port(const struct address *address)
{
	return ntohs(address->v4.sin_port);
}

bool address_covers(const struct address *listen, const struct address *other)
{
	if (address_port(listen) != address_port(other))
		return false;
	if (listen->everywhere)
		return true;
	return listen->len == other->len &&
	       (is_wildcard(listen) || memcmp(&listen->any, &other->any, listen->len) == 0);
}
