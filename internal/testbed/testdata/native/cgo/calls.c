#include <stdio.h>
#include <unistd.h>

#include "_cgo_export.h"

void c_outer(void) {
  goMiddle();
  __asm__ volatile("");
}

void c_inner(void) {
  puts("ready");
  fflush(stdout);
  for (;;) pause();
}
