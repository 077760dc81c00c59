// Ways of running that are hard to read without a stop. The argument picks one:
//
//   spin       six threads spin in user code
//   deep       spins under 100,000 calls
//   swing      goes 50,000 calls deep from two callers in turn, to a function of that caller's own
//   large      enters two functions with 100 KB frames in turn, each from its own caller
//   overwrite  goes deep for a moment, and then makes shallow calls that overwrite the way there
//   random     asks for 4 MB of random bytes at a time, and prints "short" if it gets fewer
//   uring      has a request pending on a worker of io_uring; a line on standard input asks whether it still is
//   pool       twenty threads wait under 5,000 calls each
//   ladder N D N threads wait under D calls, D+1 calls, and so on
//   timed      one thread waits, with a deadline, for a mutex that the main thread holds
//
// "running deny NAME... -- COMMAND..." runs a command under a seccomp filter that
// denies perf (perf_event_open) or readv (process_vm_readv). The name kernel takes
// away the capabilities that let perf events sample the kernel.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL asm volatile("" ::: "memory")

static volatile long sink;

static void say(const char *line) {
  puts(line);
  fflush(stdout);
}

FRAME void work(long steps) {
  for (long i = 0; i < steps; i++) sink++;
}

FRAME void *spin(void *unused) {
  for (;;) sink++;
  return unused;
}

FRAME void descend(int left, void (*bottom)(void)) {
  if (left > 0) descend(left - 1, bottom);
  else bottom();
  NO_TAIL_CALL;
}

FRAME void spin_when_ready(void) {
  say("ready");
  spin(NULL);
  NO_TAIL_CALL;
}

#define LARGE(name, caller)                \
  FRAME void name(void) {                  \
    volatile char buffer[100 << 10];       \
    buffer[0] = 1;                         \
    work(2000 + buffer[0]);                \
    NO_TAIL_CALL;                          \
  }                                        \
  FRAME void caller(void) { name(); NO_TAIL_CALL; }

LARGE(large_a, calls_a)
LARGE(large_b, calls_b)

FRAME void end_a(void) { work(400000); NO_TAIL_CALL; }
FRAME void end_b(void) { work(400001); NO_TAIL_CALL; }
FRAME void swing_a(void) { descend(50000, end_a); NO_TAIL_CALL; }
FRAME void swing_b(void) { descend(50000, end_b); NO_TAIL_CALL; }

FRAME void padded(int left) {
  volatile char padding[4096];
  padding[0] = 1;
  if (left > 0) padded(left - 1);
  else work(3000 + padding[0]);
  NO_TAIL_CALL;
}

FRAME void goes_deep(void) { padded(30); NO_TAIL_CALL; }
FRAME void stays_shallow(void) { work(6000); NO_TAIL_CALL; }

FRAME void ask_random(void) {
  static char bytes[4 << 20];
  for (say("ready");;)
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) say("short");
}

FRAME void uring(void) {
  struct io_uring_params p = {0};
  int ring = syscall(SYS_io_uring_setup, 8, &p), from[2], to[2];
  if (ring < 0 || pipe(from) || pipe(to)) return say("ready without io_uring");
  char *queues = mmap(NULL, p.sq_off.array + p.sq_entries * sizeof(unsigned), PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe *request = mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
  *request = (struct io_uring_sqe){.opcode = IORING_OP_SPLICE, .splice_fd_in = from[0], .fd = to[1], .len = 100, .off = -1, .splice_off_in = -1};
  *(volatile unsigned *)(queues + p.sq_off.tail) = 1;
  syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0);
  say("ready");
  getchar();
  say(*(volatile unsigned *)(queues + p.cq_off.tail) ? "request ended" : "request pending");
}

static pthread_barrier_t parked;

FRAME void park(void) {
  for (pthread_barrier_wait(&parked);;) pause();
}

FRAME void *pooled(void *unused) {
  descend(5000, park);
  return unused;
}

static int rung;

FRAME void *on_rung(void *unused) {
  descend(__atomic_fetch_add(&rung, 1, __ATOMIC_RELAXED), park);
  return unused;
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

FRAME void *wait_timed(void *unused) {
  pthread_mutex_timedlock(&held, &(struct timespec){time(NULL) + 3600});
  return unused;
}

static void start(int count, void *(*run)(void *)) {
  for (pthread_t thread; count > 0; count--) pthread_create(&thread, NULL, run, NULL);
}

static int deny(char **words) {
  for (; strcmp(*words, "--") != 0; words++) {
    if (strcmp(*words, "kernel") == 0) {
      prctl(PR_CAPBSET_DROP, 21 /* CAP_SYS_ADMIN */), prctl(PR_CAPBSET_DROP, 38 /* CAP_PERFMON */);
      continue;
    }
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),  // the call's number
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strcmp(*words, "perf") == 0 ? SYS_perf_event_open : SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return perror("seccomp"), 1;
  }
  execvp(words[1], words + 1);
  return perror(words[1]), 1;
}

int main(int argc, char **argv) {
  const char *way = argc > 1 ? argv[1] : "";
  if (strcmp(way, "deny") == 0) return deny(argv + 2);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (strcmp(way, "spin") == 0) start(5, spin), spin_when_ready();
  if (strcmp(way, "deep") == 0) descend(100000, spin_when_ready);
  if (strcmp(way, "large") == 0)
    for (say("ready");;) calls_a(), calls_b();
  if (strcmp(way, "swing") == 0)
    for (say("ready");;) swing_a(), swing_b();
  if (strcmp(way, "overwrite") == 0)
    for (say("ready");;) goes_deep(), stays_shallow();
  if (strcmp(way, "random") == 0) ask_random();
  if (strcmp(way, "uring") == 0) uring();
  if (strcmp(way, "pool") == 0) pthread_barrier_init(&parked, NULL, 21), start(20, pooled), pthread_barrier_wait(&parked);
  if (strcmp(way, "ladder") == 0) {
    rung = atoi(argv[3]);
    pthread_barrier_init(&parked, NULL, atoi(argv[2]) + 1), start(atoi(argv[2]), on_rung), pthread_barrier_wait(&parked);
  }
  if (strcmp(way, "timed") == 0) pthread_mutex_lock(&held), start(1, wait_timed);
  for (say("ready");;) pause();
}
