/* The worker's connection to the server of server.h. Loop thread. */
#pragma once

/* `ask` requests a server: when one is first needed, and when the last has stopped serving. */
void render_client_start(void (*ask)(void));
/* Takes the other end of the server's socket, in the place of any earlier one. */
void render_client_attach(int socket);
