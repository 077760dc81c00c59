// An interpreter whose calls are records on the stack of its evaluator. It runs main, serve and parse, which loops.
#include <stdio.h>

struct call {
    const struct call *caller;
    const char *name;
};

const struct call *volatile toy_current;
static const char *const script[] = {"toy.main", "toy.serve", "toy.parse"};
volatile long sink;

__attribute__((noinline)) void toy_work(void) {
    for (int i = 0; i < 1000; i++) sink += i;
}

__attribute__((noinline)) void toy_eval(int depth) {
    struct call call = {toy_current, script[depth]};
    toy_current = &call;
    if (depth < 2) toy_eval(depth + 1);
    puts("ready");
    fflush(stdout);
    while (sink != -1) toy_work();
    toy_current = call.caller;
}

int main(void) { toy_eval(0); }
