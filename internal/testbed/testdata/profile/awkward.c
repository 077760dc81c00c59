// Ways of running that are hard on a sampler. The argument picks one:
//
//   deep   spins under 256 KB of stack
//   calls  spends its time entering and leaving small functions
//   churn  does its work on threads that last about a millisecond
//   epoll  alternates work with epoll_wait, and after a line on standard input
//          prints how often that failed with EINTR
//   stalls spins on the clock, and on SIGUSR1 prints for how many microseconds of
//          each second it was kept from running since the last time
//
// "awkward noperf COMMAND..." runs a command as a container does: under a
// seccomp filter that denies perf events.
#include <alloca.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static volatile long sink;

static void ready(void) {
  puts("ready");
  fflush(stdout);
}

FRAME void deep(int left) {
  volatile char padding[1024];
  if (left > 0) deep(left - 1);
  for (ready();;) padding[sink & 1] = 1;
}

FRAME long leaf(long n) { return n + 1; }

// With alloca, each frame is found through rbp, which its callee saves and restores.
FRAME long inner(long n) {
  *(volatile char *)alloca(n & 16) = 0;
  return leaf(n) + leaf(n);
}

FRAME void calls(void) {
  *(volatile char *)alloca(16 + (sink & 16)) = 0;
  for (ready();;) sink = inner(sink | 16);
}

FRAME void *brief(void *steps) {
  for (long i = 0; i < (long)steps; i++) sink++;
  return NULL;
}

FRAME void churn(void) {
  pthread_t thread;
  for (ready(); pthread_create(&thread, NULL, brief, (void *)500000) == 0;) pthread_join(thread, NULL);
}

FRAME void event_loop(void) {
  struct epoll_event event = {.events = EPOLLIN};
  int poller = epoll_create1(0), interrupted = 0, events = 0;
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  for (ready(); events <= 0; brief((void *)50000)) {
    events = epoll_wait(poller, &event, 1, 1);
    interrupted += events < 0 && errno == EINTR;
  }
  printf("interrupted %d\n", interrupted);
}

static volatile sig_atomic_t report_wanted;

static void want_report(int signal) { report_wanted = signal; }

static long now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000L + t.tv_nsec;
}

FRAME void stalls(void) {
  signal(SIGUSR1, want_report);
  for (ready();; report_wanted = 0) {
    long start = now_ns(), last = start, stalled = 0;
    do {
      long now = now_ns();
      if (now - last > 500) stalled += now - last;
      last = now;
    } while (!report_wanted);
    printf("stalled %.0f\n", 1e6 * stalled / (last - start));
    fflush(stdout);
  }
}

static int run_without_perf(char **command) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),  // the call's number
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) execvp(command[0], command);
  perror("awkward");
  return 1;
}

int main(int argc, char **argv) {
  if (argc > 2 && strcmp(argv[1], "noperf") == 0) return run_without_perf(argv + 2);
  const char *way = argc == 2 ? argv[1] : "";
  if (strcmp(way, "deep") == 0) deep(256);
  if (strcmp(way, "calls") == 0) calls();
  if (strcmp(way, "churn") == 0) churn();
  if (strcmp(way, "epoll") == 0) event_loop();
  if (strcmp(way, "stalls") == 0) stalls();
  return 0;
}
