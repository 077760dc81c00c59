// Linked into an arm64 target that runs under qemu-user, where nothing can attach. The test has put
// the probes in its file. This guards the sites' pages, and opens the gate by mapping the counters.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

extern char sites_start[], sites_end[];

__attribute__((constructor)) static void load(void) {
  if (getauxval(AT_HWCAP2) & HWCAP2_BTI && mprotect(sites_start, sites_end - sites_start, PROT_READ | PROT_EXEC | PROT_BTI)) abort();
  if (!getenv("COUNTERS")) return;
  int fd = open(getenv("COUNTERS"), O_RDWR);
  void *at = (void *)strtoul(getenv("COUNTERS_AT"), 0, 0);
  if (mmap(at, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != at) abort();
}
