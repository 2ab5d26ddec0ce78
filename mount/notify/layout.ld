/*
 * A static glibc brings much that the notifier does not run. The kernel maps 64 kB around each page
 * that is touched, so if that lay scattered among the rest, all of it would be resident. This only
 * orders the program: a name that another glibc lacks is passed over.
 */
SECTIONS {
	.text.idle : {
		/* dlopen(), the resolver and the unwinder */
		*:dl-cache.o(.text) *:dl-close.o(.text) *:dl-deps.o(.text) *:dl-open.o(.text)
		*:dl-prof*(.text) *:dl-trampoline.o(.text)
		*libc.a:res_*(.text) *libc.a:resolv*(.text) *:ifaddrs.o(.text) *:unwind-dw2.o(.text)
		/* Locales, wide characters and floating point */
		*:gconv*(.text) *libc.a:*locale*(.text) *:loadmsgcat.o(.text) *:plural*(.text)
		*:*wprintf*(.text) *:wfileops.o(.text) *:wgenops.o(.text) *:wcs*-*(.text*) *:wmem*-*(.text*)
		*:printf_fp*(.text) *:strtod*(.text) *libc.a:mul*(.text)
		/* Strings without their case, and strings for rare or old processors */
		*:*case*_l-*(.text*) *:*-rtm.o(.text*) *:*-ssse3.o(.text*) *:*cmp-sse*(.text*)
		*:*cpy-sse*(.text*)
	}
} INSERT AFTER .text;

SECTIONS {
	.rodata.idle : { *:C-ctype.o(.rodata) *:fpioconst.o(.rodata) }
} INSERT AFTER .rodata;
