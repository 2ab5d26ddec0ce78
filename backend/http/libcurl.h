/*
 * libcurl, loaded on demand. Linking it and the two dozen libraries behind it would be two thirds
 * of the time that a command such as `store put` or `status` takes to start. Any thread.
 */
#pragma once

#include "backend/base/err.h"

#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(EACH) \
	EACH(easy_cleanup) EACH(easy_getinfo) EACH(easy_init) EACH(easy_setopt) \
	EACH(easy_strerror) EACH(free) EACH(getdate) EACH(global_init) EACH(multi_add_handle) \
	EACH(multi_assign) EACH(multi_cleanup) EACH(multi_info_read) EACH(multi_init) \
	EACH(multi_remove_handle) EACH(multi_setopt) EACH(multi_socket_action) EACH(slist_append) \
	EACH(slist_free_all) EACH(url) EACH(url_cleanup) EACH(url_get) EACH(url_set) \
	EACH(version_info)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;

/* curl.NAME() is curl_NAME(), once libcurl_load() has succeeded. */
extern struct libcurl {
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
} curl;

/* Only the first call does any work. */
int libcurl_load(struct err *err);
