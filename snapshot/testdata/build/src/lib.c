#include <stdio.h>
#include <stdlib.h>

_Alignas(64) int table[4] = {1, 2, 3, 4};
static const char first[] = "end", second[] = "end";
static int calls;

__attribute__((used, section("hooks"))) static const char *const hook_a = first;
__attribute__((used, section("hooks"))) static const char *const hook_b = second;
extern const char *const __start_hooks[], *const __stop_hooks[];

__attribute__((constructor)) static void start(void) { calls = __stop_hooks - __start_hooks; }

__attribute__((noinline)) static double pick(int x) {
	switch (x) {
	case 0: return puts(first);
	case 1: return calls++ + 0.3;
	case 2: return table[calls & 3]++;
	case 3: return puts(second);
	case 4: return getchar();
	case 5: abort();
	}
	return -1;
}

double run(int x) { return pick(x) + pick(x + 1); }
