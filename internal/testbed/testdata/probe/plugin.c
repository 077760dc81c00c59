// A library whose constructor calls its one function.
__attribute__((noinline)) unsigned long plugin_step(unsigned long x) { return x * 0x9e3779b97f4a7c15u + 1; }

volatile unsigned long plugin_state;

__attribute__((constructor)) static void start(void) { plugin_state = plugin_step(plugin_state); }
