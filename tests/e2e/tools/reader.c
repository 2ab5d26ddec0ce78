/*
 * reader counter DIR STOP [FLOOR] | reader certificate DIR STOP
 *
 * Reads a task's files as fast as it can until the file STOP exists, by path, by mmap and as pairs
 * through current/. It exits 1 at the first read that fails or is torn, mixed or stale.
 *
 * counter: DIR/s/a and DIR/s/b hold a number N, a colon, and N % 97 + 1 times the letter x. N never
 * falls, and is at least the size of the file FLOOR.
 * certificate: DIR/tls/certificate and DIR/tls/private_key are a pair.
 */
#include <errno.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct file {
	char bytes[8192];
	int len;
};

static _Noreturn void fail(const char *path, const char *fault)
{
	printf("%s: %s\n", path, fault);
	exit(1);
}

static int open_at(int dir, const char *path)
{
	int fd = openat(dir, path, O_RDONLY);

	if (fd < 0)
		fail(path, strerror(errno));
	return fd;
}

static struct file read_at(int dir, const char *path, bool by_mmap)
{
	struct file file = { 0 };
	int fd = open_at(dir, path);
	struct stat status;
	void *mapping;

	if (fstat(fd, &status) < 0)
		fail(path, strerror(errno));
	if (status.st_size == 0 || status.st_size >= (off_t)sizeof(file.bytes))
		fail(path, "empty or huge");
	file.len = (int)status.st_size;
	if (by_mmap) {
		mapping = mmap(NULL, (size_t)file.len, PROT_READ, MAP_SHARED, fd, 0);
		if (mapping == MAP_FAILED)
			fail(path, strerror(errno));
		memcpy(file.bytes, mapping, (size_t)file.len);
		munmap(mapping, (size_t)file.len);
	} else if (read(fd, file.bytes, sizeof(file.bytes) - 1) != file.len) {
		fail(path, "the size is not what was read");
	}
	close(fd);
	return file;
}

static long counter_at(int dir, const char *path, bool by_mmap)
{
	struct file file = read_at(dir, path, by_mmap);
	char *rest;
	long number = strtol(file.bytes, &rest, 10);

	if (*rest != ':' || (long)strspn(rest + 1, "x") != number % 97 + 1 || rest[number % 97 + 2])
		fail(path, "torn");
	return number;
}

/* Returns whether the value is new. */
static bool check_counter(int dir, const char *floor_path, bool by_mmap)
{
	static long last = -1;
	struct stat floor = { 0 };
	long before = last;
	int current;

	if (floor_path)
		stat(floor_path, &floor);
	last = counter_at(dir, "s/a", by_mmap);
	if (last < before || last < floor.st_size)
		fail("s/a", "stale");
	current = open_at(dir, ".leasefs/current/");
	if (counter_at(current, "s/a", false) != counter_at(current, "s/b", by_mmap))
		fail("current", "mixed");
	close(current);
	return last != before;
}

static X509 *certificate_at(int dir, bool by_mmap)
{
	struct file file = read_at(dir, "tls/certificate", by_mmap);
	BIO *text = BIO_new_mem_buf(file.bytes, file.len);
	X509 *certificate = PEM_read_bio_X509(text, NULL, NULL, NULL);

	BIO_free(text);
	if (!certificate)
		fail("tls/certificate", "torn");
	return certificate;
}

static bool check_certificate(int dir, bool by_mmap)
{
	static X509 *last;
	int current = open_at(dir, ".leasefs/current/");
	X509 *certificate = certificate_at(current, false);
	struct file file = read_at(current, "tls/private_key", by_mmap);
	BIO *text = BIO_new_mem_buf(file.bytes, file.len);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, NULL);
	bool is_new = !last || X509_cmp(last, certificate) != 0;

	if (!key || !X509_check_private_key(certificate, key))
		fail("current", "the key is not the certificate's");
	BIO_free(text);
	EVP_PKEY_free(key);
	close(current);
	X509_free(certificate_at(dir, by_mmap));
	X509_free(last);
	last = certificate;
	return is_new;
}

int main(int argc, char **argv)
{
	long rounds = 0, values = 0;
	int dir;

	if (argc < 4)
		fail("usage", "reader counter|certificate DIR STOP [FLOOR]");
	dir = open_at(AT_FDCWD, argv[2]);
	for (; access(argv[3], F_OK) < 0; rounds++) {
		if (strcmp(argv[1], "counter") == 0)
			values += check_counter(dir, argv[4], rounds % 2);
		else
			values += check_certificate(dir, rounds % 2);
		if (rounds == 0)
			puts("reading");
		fflush(stdout);
	}
	printf("%ld rounds\n%ld values\n", rounds, values);
	return 0;
}
