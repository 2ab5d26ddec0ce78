#include "backend/provider/setting.h"

#include <string.h>

#define TLS(member, type) SETTING(struct http_tls, member, type), .what = "a TLS setting"

const struct setting tls_settings[] = {
	{ TLS(ca_cert, SETTING_FILE) },         { TLS(ca_cert_bytes, SETTING_PEM) },
	{ TLS(ca_path, SETTING_DIRECTORY) },    { TLS(client_cert, SETTING_FILE) },
	{ TLS(client_key, SETTING_FILE) },      { TLS(tls_server_name, SETTING_NAME) },
	{ TLS(tls_skip_verify, SETTING_BOOL) }, { 0 },
};

void settings_read(const struct setting *table, const json_t *json, void *holder)
{
	for (const struct setting *row = table; row && row->name; row++) {
		const char *text = json_get_str(json, row->name);
		void *member = (char *)holder + row->offset;

		if (row->type == SETTING_BOOL)
			*(bool *)member = json_get_bool(json, row->name);
		else
			*(const char **)member = text && *text ? text : NULL;
	}
}

bool setting_is_server_path(const char *path)
{
	AUTO_FREE char *framed = xasprintf("/%s/", path);

	return !strstr(framed, "/../") && framed[strspn(framed, "/.")];
}
