/* Stands in for libFuzzer's main(): gives a fuzz target each file that is named, once. */
#include "backend/base/file.h"
#include "backend/base/limits.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
	if (LLVMFuzzerInitialize)
		LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		AUTO_BUF struct buf input = { 0 };
		AUTO_FREE uint8_t *exact = NULL;
		struct err err;

		if (file_read(argv[i], LIMIT_CONFIG_BYTES, &input, &err) < 0) {
			fprintf(stderr, "%s\n", err.text);
			return EXIT_FAILURE;
		}
		/* With no NUL behind it, a read past the end meets the sanitizer. */
		exact = xcalloc(input.len ? input.len : 1, 1);
		memcpy(exact, buf_str(&input), input.len);
		LLVMFuzzerTestOneInput(exact, input.len);
	}
	return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
