/* The host of a generated program: linked with it, or with -DLOADER, loading it. */
const void *hide(const void *p) { return p; }
unsigned opaque(unsigned n) { return n; }
int replaceable(void) { return 99; }

#ifdef LOADER
void *dlopen(const char *, int), *dlsym(void *, const char *);
int main(int count, char **arguments) { ((void (*)(void))dlsym(dlopen(arguments[1], 1), "run"))(); }
#else
void run(void);
int main(void) { run(); }
#endif
