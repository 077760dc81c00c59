// The C++ library's types in frames that block for good, after it prints "ready".
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <unistd.h>

#define KEEP(x) asm volatile("" : : "g"(&(x)) : "memory")

namespace shop {

enum class Colour : unsigned char { red, green = 200 };

struct Named {
  virtual ~Named() = default;
  std::string name = "base";
};

struct Order : Named {
  static constexpr int kinds = 4;
  int count = 3;
  std::string secret = "hunter2";
  Colour colour = Colour::green;

  __attribute__((noinline)) void ship(const std::string &to, std::string_view note, std::vector<int> &sizes);
};

// It is no relation of the library's.
template <class T> struct vector {
  T *_M_start, *_M_finish;
};

void Order::ship(const std::string &to, std::string_view note, std::vector<int> &sizes) {
  puts("ready");
  fflush(stdout);
  while (count > 0) {
    pause();
    KEEP(to);
    KEEP(sizes);
    asm volatile("" : : "g"(note.data()), "g"(note.size()));
  }
}

}  // namespace shop

int main() {
  std::string brief = "brief", lengthy(300, 'y'), with_nul("a\0b", 3);
  std::vector<int> sizes = {1, 2, 3}, none;
  std::vector<std::string> words = {"one", "two"};
  std::vector<bool> bits(3);
  auto order = std::make_unique<shop::Order>();
  auto shared = std::make_shared<double>(0.5);
  std::shared_ptr<int> empty;
  shop::vector<int> impostor = {};
  KEEP(brief); KEEP(lengthy); KEEP(with_nul); KEEP(none); KEEP(words); KEEP(bits); KEEP(order); KEEP(shared); KEEP(empty); KEEP(impostor);
  order->ship(brief, std::string_view(lengthy).substr(0, 4), sizes);
}
