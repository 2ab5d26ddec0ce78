/*
 * The process from which renderers are forked. It has one thread, holds no secret and parses
 * nothing, so each renderer starts with nothing of any other task's.
 */
#pragma once

/*
 * Call it in a newly executed leasefs that has given up its rights. `socket` is one end of a
 * SOCK_SEQPACKET pair. When the other end is closed it ends, and its renderers with it.
 */
_Noreturn void render_serve(int socket);
