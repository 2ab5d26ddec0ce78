/*
 * TCP addresses as `listen` and `ready` have them. No name is looked up: the notifier is static.
 * Errors do not quote the text. Any thread.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <netinet/in.h>
#include <stdint.h>

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t len;
	bool everywhere; /* the host was left out, and reads as 0.0.0.0 */
};

/* HOST:PORT to connect to. HOST is an IPv4 address, [an IPv6 address] or localhost (127.0.0.1). */
int address_parse(struct address *address, const char *text, struct err *err);
/* The same to listen on, where HOST may be left out. */
int address_parse_listen(struct address *address, const char *text, struct err *err);
/* http://HOST[:PORT][/PATH][?QUERY]. Appends a whole GET for it to `request`, unless that is NULL.
 */
int address_parse_url(struct address *address, const char *url, struct buf *request,
		      struct err *err);

uint16_t address_port(const struct address *address);
/*
 * Whether a socket that listens on `listen` gets the connections to `other`, if that is this
 * host's. 0.0.0.0 is all of IPv4, [::] all of IPv6, and no host both. Two addresses of which one
 * covers the other cannot both be listened on.
 */
bool address_covers(const struct address *listen, const struct address *other);
