// The program of the manual's examples, before and after (-DNEW) an edit.
#include <stdio.h>

#ifdef NEW
#define EDIT(before, after) after
int extra(const char *name) { return printf("%s\n", name); }
#else
#define EDIT(before, after) before
#endif

int limits[] = {1, EDIT(2, 3)};

int scale(int x) { return EDIT(x + 1, x * 1001); }
int greet(void) { return puts(EDIT("hello", "howdy")); }
int lex_digit(char c) { return c >= '0' && c <= '9' ? c - '0' : -1; }
int parse(const char *text) { return lex_digit(*text) < limits[0]; }

int main(int argc, char **argv) { return parse(argv[argc - 1]); }
