// Frames whose variables are known in advance, for testing how they are read.
//
//   vars THREADS [crash | spin]
//
// Prints "ready" once THREADS workers, and one thread of each other kind, are about to block for good.
// With "crash" it faults in a leaf function instead, with floating-point values in registers.
// With "spin" it counts for good.
#include <complex.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
// USE keeps a value alive up to here, and KEEP keeps it in memory.
#define USE(x) __asm__ volatile("" : : "g"(x))
#define KEEP(x) __asm__ volatile("" : : "g"(&(x)) : "memory")

enum method { GET, PUT, DELETE = -7 };

struct point {
  int x, y;
};

struct flags {
  unsigned ready : 1;
  int delta : 5;
  enum method method : 4;
  uint64_t wide : 47;
};

struct request {
  long id;
  const char *path;
  enum method method;
  char password[16];
  struct point from;
  union {
    int number;
    float ratio;
  };
  struct request *next;
};

static pthread_barrier_t started;
static volatile bool released;
static volatile long seed = 1000;
static int pipe_ends[2];

FRAME void park(void) {
  pthread_barrier_wait(&started);
  while (!released) pause();
}

// Its parameters are dead by the call, so only the caller's call site has them.
FRAME void forgets(long given, int constant) {
  USE(given + constant);
  park();
  __asm__ volatile("");
}

static inline __attribute__((always_inline)) void inlined(long doubled, const char *label) {
  long inner = doubled + 1;
  forgets(doubled, 42);
  USE(inner);
  USE(label);
}

FRAME void in_pieces(struct point where, short small, unsigned char byte) {
  struct point moved = {where.x + 1, 5};
  inlined(2L * where.x, "label");
  USE(moved.x);
  USE(where.y);
  USE(small);
  USE(byte);
}

FRAME void handle(struct request *request, const char *api_token, bool urgent) {
  const int limit = -12;
  static int calls = 3;
  KEEP(calls);
  for (int attempt = 0; attempt < seed; attempt++) {
    long id = request->id;
    in_pieces((struct point){id, -2}, -3, 200);
    USE(id + limit);
  }
  USE(api_token);
  USE(urgent);
}

FRAME void *worker(void *number) {
  struct request request = {seed + (long)number, "/index.html", PUT, "hunter2", {1, 2}, {7}, &request};
  handle(&request, "hunter2", true);
  return NULL;
}

FRAME void *scalars(void *unused) {
  char letter = 'q', name[12] = "caf\xc3\xa9\n\x1b[2J";
  int8_t tiny = -128;
  uint64_t largest = UINT64_MAX;
  __int128 huge = -((__int128)seed << 80);
  float third = 1.0f / 3;
  double large = 1.5e300;
  long double precise = -2.625L;
  double complex z = 1.5 - 2.0 * I;
  enum method known = DELETE, unknown = 99;
  struct flags flags = {1, -9, DELETE, 0x7123456789ab};
  int grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, many[100] = {9};
  const char *null = NULL, *wild = (char *)16, *url = "postgres://app:hunter2@db/shop";
  const char *options[] = {"--password", "hunter2", "-v"};
  struct request *dangling = (struct request *)24;
  void (*callback)(void) = park;
  char *endless = memset(malloc(5000), 'x', 5000);
  KEEP(letter); KEEP(name); KEEP(tiny); KEEP(largest); KEEP(huge); KEEP(third); KEEP(large); KEEP(precise); KEEP(z);
  KEEP(known); KEEP(unknown); KEEP(flags); KEEP(grid); KEEP(many); KEEP(null); KEEP(wild); KEEP(url); KEEP(options);
  KEEP(dangling); KEEP(callback); KEEP(endless);
  park();
  int later = seed;
  KEEP(later);
  return unused;
}

// Each jumps to the other, so what the caller passed is not what ping was last entered with.
FRAME void ping(long left);
FRAME void pong(long left) { ping(left - 1); }
FRAME void ping(long left) {
  if (left > 0) return pong(left);
  park();
  __asm__ volatile("");
}

FRAME void *jumper(void *unused) {
  ping(3);
  __asm__ volatile("");
  return unused;
}

// A stop could cut its read short.
FRAME void *reader(void *unused) {
  long wanted = seed;
  char byte = 0;
  pthread_barrier_wait(&started);
  while (read(pipe_ends[0], &byte, 1) > 0) USE(wanted);
  return unused;
}

FRAME double faults(volatile double *where, double scale, float offset, long count) {
  double scaled = scale * count;
  return *where * scaled + offset * scale;
}

FRAME void spins(volatile long *counter, long step) {
  puts("ready");
  fflush(stdout);
  for (;;) *counter += step;
}

int main(int argc, char **argv) {
  int workers = atoi(argv[1]);
  if (argc > 2 && strcmp(argv[2], "spin") == 0) spins(calloc(1, sizeof(long)), seed);
  if (argc > 2) return faults(NULL, 2.5 * seed, 0.25f * seed, seed);
  void *(*others[])(void *) = {scalars, jumper, reader};
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  pthread_barrier_init(&started, NULL, workers + 4);
  if (pipe(pipe_ends) != 0) return 1;
  for (long i = 0; i < workers + 3; i++) pthread_create(&thread, &small, i < workers ? worker : others[i - workers], (void *)i);
  pthread_barrier_wait(&started);
  puts("ready");
  fflush(stdout);
  for (;;) pause();
}
