// Spends 70%, 20% and 10% of its CPU time under three functions.
//
//   split [ROUNDS]       runs for ever, or for that many rounds of about 1 ms
//   split late LIBRARY   after a line on standard input, loads this file built
//                        as a library, and runs its work on a new thread
//
// One more thread, "sleeper", waits in doze.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL(mark) asm volatile("# " mark)

static volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x) { return (x ^ x >> 7) * 0x9e3779b97f4a7c15; }

FRAME void spin(long steps) {
  unsigned long x = sink | 1;
  for (long i = 0; i < steps; i++) x = mix(x);
  sink = x;
}

FRAME void seventy(long unit) { spin(7 * unit); NO_TAIL_CALL("70"); }
FRAME void twenty(long unit) { spin(2 * unit); NO_TAIL_CALL("20"); }
FRAME void ten(long unit) { spin(unit); NO_TAIL_CALL("10"); }

FRAME void *work(void *rounds) {
  for (long i = 0; rounds == NULL || i < (long)rounds; i++) {
    long unit = 25000 + rand() % 50000;  // uneven, so that no sampler is in step with it
    seventy(unit);
    twenty(unit);
    ten(unit);
  }
  return NULL;
}

FRAME void *doze(void *unused) {
  pthread_setname_np(pthread_self(), "sleeper");
  puts("ready");
  fflush(stdout);
  for (;;) pause();
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, doze, NULL);
  if (argc == 3 && strcmp(argv[1], "late") == 0) {
    getchar();
    pthread_create(&thread, NULL, dlsym(dlopen(argv[2], RTLD_NOW), "work"), NULL);
    pthread_setname_np(thread, "latecomer");
    pthread_join(thread, NULL);
  }
  work(argc == 2 ? (void *)atol(argv[1]) : NULL);
  return 0;
}
