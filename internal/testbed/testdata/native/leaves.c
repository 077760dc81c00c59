// Threads that block in a function with no frame, whose return address on arm64 is only in a register.
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static int never;
static volatile int sink;
static pthread_barrier_t arrived;

FRAME void leaf(void) {
  register long x0 __asm__("x0") = (long)&never, x1 __asm__("x1") = FUTEX_WAIT, x2 __asm__("x2") = 0, x3 __asm__("x3") = 0, x8 __asm__("x8") = SYS_futex;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
}

FRAME void once(void) { leaf(), sink++; }
FRAME void twice(void) { leaf(), leaf(), sink++; }
FRAME void through_plt(void) { syscall(SYS_futex, &never, FUTEX_WAIT, 0, 0), sink++; }

FRAME void *run(void *which) {
  pthread_barrier_wait(&arrived);
  if (which == (void *)0) once();
  if (which == (void *)1) twice();
  if (which == (void *)2) through_plt();
  leaf(); // from a function that is called through a pointer
  return 0;
}

int main(void) {
  pthread_t thread;
  pthread_barrier_init(&arrived, 0, 5);
  for (long i = 0; i < 4; i++) pthread_create(&thread, 0, run, (void *)i);
  pthread_barrier_wait(&arrived);
  puts("ready");
  fflush(stdout);
  return pause();
}
