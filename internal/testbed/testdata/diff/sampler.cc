// A little of everything that an ELF file holds, for the tests that change each
// of its bytes in turn.
extern "C" {
int puts(const char *);
int printf(const char *, ...);
}

#define KEEP __attribute__((noinline))

struct Shape {
    virtual int area() const { return 1; }
    virtual int sides() const { return 4; }
};
struct Fault { int code; };

int limits[4] = {3, 1, 4, 1};
static const short primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
const char *const names[] = {"north", "south", "northwest", "west"};
thread_local int depth = 7;
static thread_local long total;
static int calls;

KEEP static int twice(int x) { return 2 * x + calls++; }
KEEP static int thrice(int x) { return 3 * x + depth++; }
int (*steps[2])(int) = {twice, thrice};

KEEP double scale(double x, float y) { return x * 2.75 + y * 0.1f; }

KEEP int pick(int n) {
    switch (n) {
    case 0: return puts("zero");
    case 1: return twice(5);
    case 2: return thrice(9) + 1;
    case 3: return printf("%d and %s\n", n, names[calls & 3]);
    case 4: return primes[calls & 7];
    case 5: return limits[2] - 4;
    case 6: return int(total += 11);
    }
    return -1;
}

KEEP void fail(int n) {
    if (n > 100) throw Fault{n};
}

KEEP int guard(int n) {
    try {
        fail(n);
    } catch (const Fault &f) {
        return f.code;
    } catch (int) {
        return -2;
    }
    return 0;
}

KEEP Shape *make() { return new Shape; }

__attribute__((constructor)) static void start() { calls = puts("starting"); }

int main(int argc, char **) {
    return pick(argc) + guard(argc) + steps[argc & 1](argc) + int(scale(argc, 2)) + make()->area();
}
