// Looks like a Python of the version VERSION.
#include <stdio.h>
#include <unistd.h>

__attribute__((section(".PyRuntime"))) struct {
	char cookie[8];
	unsigned long version, free_threaded;
	char rest[3 << 20];
} _PyRuntime = {"xdebugpy", VERSION};

int main(void) {
	puts("ready");
	fflush(stdout);
	sleep(600);
}
