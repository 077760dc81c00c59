// Functions of every shape that debug information describes, and no headers, so
// that it compiles quickly in many ways. Compile it twice, with PART 1 and 2.
#define INLINED inline __attribute__((always_inline))
#define WHOLE __attribute__((noinline))

extern "C" int puts(const char *);
extern "C" [[noreturn]] __attribute__((cold)) void abort();
extern volatile int sink;

namespace geometry {

template <typename T>
struct Box {
  T width, height;
  INLINED T area() const {
    if (width < 0) {
      puts("negative");
      abort();
    }
    sink = width;
    return width * height;
  }
  template <typename F>
  INLINED void each(F visit) const {
    for (T i = 0; i < area(); i++) visit(i);
  }
};

namespace {
struct Hidden {
  static INLINED void touch(int value) { sink = value * 7; }
};
}  // namespace

WHOLE static int local_function(int n) {
  Hidden::touch(n);
  return Box<int>{n, sink}.area();
}

// Both parts have a copy, and the linker discards one.
inline WHOLE long shared(long n) { return Box<long>{n, sink}.area() + sink; }

}  // namespace geometry

#if PART == 1
volatile int sink;
int second(int);

// With --gc-sections this is discarded, and its description, moved to address
// 0, lies over the other functions.
#ifdef DISCARDED
void never_called() {
  asm volatile(".fill 16384, 4, 0");
  geometry::Hidden::touch(1);
}
#endif

int main(int argc, char **) {
  int total = 0;
  geometry::Box<int>{argc, sink}.each([&](int i) {
    total += second(i);
    puts("step");
  });
  return total + geometry::local_function(argc) + geometry::shared(argc);
}
#else
int second(int n) {
  auto whole = [](int k) WHOLE { return geometry::Box<int>{k, sink}.area(); };
  for (int i = 0; i < n; i++) n += whole(i) - geometry::local_function(i);
  return n + geometry::shared(n);
}
#endif
