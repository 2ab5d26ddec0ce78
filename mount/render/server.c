#include "mount/render/server.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

void render_serve(int socket)
{
	char byte;

	prctl(PR_SET_NAME, "leasefs-render");
	while (read(socket, &byte, 1) > 0)
		continue;
	_exit(EXIT_SUCCESS);
}
