#include "mount/render/client.h"

#include "backend/base/file.h"

static void (*ask_for_server)(void);
static int server = -1;

void render_client_start(void (*ask)(void))
{
	ask_for_server = ask;
}

void render_client_attach(int socket)
{
	fd_close(&server);
	server = socket;
}
