/* A stranger can make the last close of a socket block, by what it has sent on it. Loop thread. */
#pragma once

/* Closes `fd` within a second, without waiting for whatever its last close may wait for. */
void close_aside(int fd);
