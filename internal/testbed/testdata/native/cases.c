// Situations that are hard on a stack walker, or that a careless one would harm.
//
//   cases NAME
//
// Each case prints "ready" once it is in place. It builds with glibc and with musl.
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static volatile int never;
static char **arguments;

static void say(const char *line) {
  puts(line);
  fflush(stdout);
}

FRAME void rest(void) {
  say("ready");
  while (!never) pause();
}

static pthread_t start(void *(*body)(void *), void *argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument) != 0) abort();
  return thread;
}

// Threads blocked in the C library: in a signal handler, in a callback, and on two mutexes.

static pthread_mutex_t left, right;
static pthread_barrier_t both_hold_one;

FRAME void block(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&mutex);
  while (!never) pthread_cond_wait(&cond, &mutex);
}

FRAME void on_signal(int number) {
  (void)number;
  block();
  NO_TAIL_CALL();
}

FRAME void *signal_main(void *unused) {
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  return unused;
}

FRAME int compare(const void *a, const void *b) {
  block();
  return a != b;
}

FRAME void *qsort_main(void *unused) {
  int values[] = {4, 3, 2, 1};
  qsort(values, 4, sizeof values[0], compare);
  return unused;
}

FRAME void *lock_main(void *first) {
  pthread_mutex_lock(first);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(first == &left ? &right : &left);
  return NULL;
}

FRAME void threads(void) {
  const char *kind = arguments[2] ? arguments[2] : "normal";
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (!strcmp(kind, "recursive")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  if (!strcmp(kind, "robust")) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&left, &attributes);
  if (!strcmp(kind, "inherit")) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&right, &attributes);
  pthread_barrier_init(&both_hold_one, NULL, 2);
  start(signal_main, NULL);
  start(qsort_main, NULL);
  start(lock_main, &left);
  start(lock_main, &right);
  rest();
  NO_TAIL_CALL();
}

// Two threads that take turns on two mutexes, and never hold both.
FRAME void *contend_main(void *unused) {
  for (unsigned turn = 0; !never; turn++) {
    pthread_mutex_t *mutex = turn & 1 ? &left : &right;
    pthread_mutex_lock(mutex);
    usleep(10);
    pthread_mutex_unlock(mutex);
  }
  return unused;
}

FRAME void contend(void) {
  for (int i = 0; i < 4; i++) start(contend_main, NULL);
  rest();
}

// Calls that a stop would end with EINTR. Any failure is fatal.

FRAME void wait_once(int timeout) {
  static int epoll;
  struct epoll_event event;
  if (!epoll) epoll = epoll_create1(0);
  if (epoll_wait(epoll, &event, 1, timeout) < 0) exit(errno);
}

FRAME void epoll(void) {
  say("ready");
  wait_once(-1);
  NO_TAIL_CALL();
}

FRAME void wait_in_alloca(int size) {
  struct epoll_event *events = alloca(size);
  memset(events, 0, size);
  int epoll = epoll_create1(0);
  say("ready");
  if (epoll_wait(epoll, events, 1, -1) < 0) exit(errno);
}

FRAME void epoll_alloca(void) {
  wait_in_alloca(1000 + never);
  NO_TAIL_CALL();
}

FRAME void sleep_in_alloca(void) {
  volatile char *bytes = alloca(1000 + never);
  say("ready");
  while (!never) bytes[0] = pause();
}

// An event loop that is forever on its way into epoll_wait.
FRAME void event_loop(void) {
  struct epoll_event event;
  struct timespec brief = {0, 1000};
  int epoll = epoll_create1(0);
  prctl(PR_SET_TIMERSLACK, 1);
  say("ready");
  const long epoll_pwait2 = 441;
  while (!never) {
    for (volatile int i = 0; i < 20000; i++) {}
    if (syscall(epoll_pwait2, epoll, &event, 1, &brief, NULL, 8) < 0 && errno == EINTR) exit(EINTR);
  }
}

// Busy threads that count queued signals. A line on stdin asks for the count.

static atomic_long signals_taken, signal_sum;

static void on_queued(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  signal_sum += info->si_value.sival_int;
  signals_taken++;
}

FRAME void *spin_main(void *unused) {
  while (!never) {}
  return unused;
}

FRAME void *storm_main(void *unused) {
  long sent = 0, sum = 0;
  static atomic_int stop;
  if (unused) {
    while (getchar() != '\n') {}
    stop = 1;
    return NULL;
  }
  while (!stop) {
    if (sent - signals_taken < 64 && sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = sent % 1000}) == 0) sum += sent++ % 1000;
  }
  for (int i = 0; i < 5000 && signals_taken < sent; i++) usleep(1000);
  printf("signals %s: sent %ld, taken %ld\n", sent > 0 && sent == signals_taken && sum == signal_sum ? "match" : "differ", sent, (long)signals_taken);
  fflush(stdout);
  return NULL;
}

FRAME void storm(void) {
  struct sigaction action = {.sa_sigaction = on_queued, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigaction(SIGRTMIN, &action, NULL);
  start(storm_main, NULL);
  sigset_t queued;
  sigemptyset(&queued);
  sigaddset(&queued, SIGRTMIN);
  pthread_sigmask(SIG_BLOCK, &queued, NULL);
  start(storm_main, "reader");
  rest();
}

FRAME void spin(void) {
  start(spin_main, NULL);
  rest();
}

FRAME void *brief_main(void *unused) {
  for (volatile int i = 0; i < 20000; i++) {}
  return unused;
}

FRAME void churn(void) {
  say("ready");
  while (!never) {
    pthread_t brief[4];
    for (int i = 0; i < 4; i++) brief[i] = start(brief_main, NULL);
    for (int i = 0; i < 4; i++) pthread_join(brief[i], NULL);
  }
}

// The parent of a vfork sleeps uninterruptibly until the child is done.
FRAME void in_vfork(void) {
  start(spin_main, NULL);
  say("ready");
  if (vfork() == 0) {
    char byte;
    _exit(syscall(SYS_read, 0, &byte, 1) != 1);
  }
  say("resumed");
  while (!never) pause();
}

FRAME void *orphan_main(void *unused) {
  rest();
  return unused;
}

FRAME void main_exits(void) {
  start(orphan_main, NULL);
  pthread_exit(NULL);
}

FRAME void exits_soon(void) {
  start(spin_main, NULL);
  for (int i = 0; i < 50; i++) start(qsort_main, NULL);
  say("ready");
  usleep(atoi(arguments[2]));
  exit(7);
}

FRAME void clock_loop(void) {
  struct timespec now;
  say("ready");
  while (!never) clock_gettime(CLOCK_MONOTONIC, &now);
}

// Crashes, and stacks that are deep or damaged.

FRAME void *crash_main(void *address) {
  *(volatile int *)address = 1;
  return NULL;
}

FRAME void crash(void) {
  say("ready");
  pthread_join(start(crash_main, (void *)0x1234), NULL);
}

FRAME void call_null(void) {
  void (*volatile function)(void) = NULL;
  say("ready");
  function();
  NO_TAIL_CALL();
}

FRAME void overflow_odd(long depth);

FRAME void overflow_even(long depth) {
  if (!never) overflow_odd(depth + 1);
  NO_TAIL_CALL();
}

FRAME void overflow_odd(long depth) {
  if (!never) overflow_even(depth + 1);
  NO_TAIL_CALL();
}

FRAME void *overflow_main(void *unused) {
  overflow_even(0);
  return unused;
}

FRAME void overflow(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 2 << 20);
  say("ready");
  pthread_create(&thread, &attributes, overflow_main, NULL);
  pthread_join(thread, NULL);
}

FRAME void descend_then_spin(int left) {
  if (left > 0) descend_then_spin(left - 1);
  else {
    say("ready");
    while (!never) {}
  }
  NO_TAIL_CALL();
}

FRAME void deep_spin(void) {
  descend_then_spin(50000);
  NO_TAIL_CALL();
}

// These two need -fno-omit-frame-pointer.
FRAME void smash(void) {
  ((volatile uintptr_t *)__builtin_frame_address(0))[1] = 0x4141414141414141;
  rest();
  NO_TAIL_CALL();
}

FRAME void loop_inner(void) {
  volatile uintptr_t *record = __builtin_frame_address(0);
  record[0] = (uintptr_t)record;
  rest();
  NO_TAIL_CALL();
}

FRAME void loop(void) {
  loop_inner();
  NO_TAIL_CALL();
}

FRAME void hostile_name(void) {
  prctl(PR_SET_NAME, "\033[2J) R \n\xc2\x9b\xff");
  rest();
}

#ifdef __GLIBC__
FRAME void coroutine_main(void) {
  rest();
  NO_TAIL_CALL();
}

FRAME void coroutine(void) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  makecontext(&context, coroutine_main, 0);
  setcontext(&context);
}
#endif

#ifdef __x86_64__
// Generated code with a frame pointer, named only by a perf map.
FRAME void jit(void) {
  const unsigned char text[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};  // push, mov, call *%rdi, pop, ret
  void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, text, sizeof text);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE *map = fopen(path, "w");
  fprintf(map, "%lx %zx generated code\n", (unsigned long)code, sizeof text);
  fclose(map);
  ((void (*)(void (*)(void)))code)(rest);
  NO_TAIL_CALL();
}
#endif

// A tour of the C library, to be walked at every instruction. It stops itself first.

FRAME int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

FRAME void on_tour_signal(int number) { never = number < 0; }

FRAME void tour_body(void) {
  int values[] = {5, 3, 9, 1, 7, 2};
  char text[100];
  struct timespec now;
  qsort(values, 6, sizeof values[0], by_value);
  clock_gettime(CLOCK_MONOTONIC, &now);
  snprintf(text, sizeof text, "%d %s %5.2f %x", values[0], arguments[1], 3.14159, 255);
  void *volatile block = malloc(strtol("1000", NULL, 10));
  free(block);
  signal(SIGUSR1, on_tour_signal);
  raise(SIGUSR1);
  NO_TAIL_CALL();
}

FRAME void tour(void) {
  say("ready");
  raise(SIGSTOP);
  tour_body();
  syscall(SYS_exit_group, 0);
  NO_TAIL_CALL();
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
  static const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {
      CASE(threads), CASE(contend), CASE(epoll), CASE(epoll_alloca), CASE(sleep_in_alloca), CASE(event_loop),
      CASE(storm), CASE(spin), CASE(churn), CASE(in_vfork), CASE(main_exits), CASE(exits_soon), CASE(clock_loop),
      CASE(crash), CASE(call_null), CASE(overflow), CASE(deep_spin), CASE(smash), CASE(loop), CASE(hostile_name), CASE(tour),
#ifdef __GLIBC__
      CASE(coroutine),
#endif
#ifdef __x86_64__
      CASE(jit),
#endif
  };
  arguments = argv;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // so that tests pass under Yama too
  for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof cases[0]; i++) {
    if (strcmp(argv[1], cases[i].name) == 0) {
      cases[i].run();
      return 0;
    }
  }
  fputs("usage: cases NAME\n", stderr);
  return 2;
}
