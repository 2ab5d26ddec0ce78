#include "backend/http/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libcurl.so.4"

struct libcurl curl;

static struct err failure;

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		err_set(&failure, LIBRARY " lacks %s", name);
	return function;
}

#define FIND(name) curl.name = find(library, "curl_" #name);

static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library) {
		err_set(&failure, "%s", dlerror());
		return;
	}
	LIBCURL_FUNCTIONS(FIND)
}

int libcurl_load(struct err *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return failure.text[0] ? err_set(err, "cannot load libcurl: %s", failure.text) : 0;
}
