// A program replaces only the four simplest operators, and the other sixteen lead to those.
// With -DONLY_OPERATORS or -DONLY_MAIN the two halves can go into a library and a program.
#include <new>

#include "check.h"

extern long live;

#ifndef ONLY_MAIN
long live;
// No allocator would take these pointers.
constexpr size_t HEADER = 256;
static void *make(size_t size) {
  char *start = static_cast<char *>(memalign(HEADER, HEADER + size));
  if (!start) throw std::bad_alloc();
  return live++, start + HEADER;
}
static void release(void *block) { live--, free(static_cast<char *>(block) - HEADER); }

void *operator new(size_t size) { return make(size); }
void *operator new(size_t size, std::align_val_t) { return make(size); }
void operator delete(void *block) noexcept { release(block); }
void operator delete(void *block, std::align_val_t) noexcept { release(block); }
#endif

#ifndef ONLY_OPERATORS
#define PAIR(make, release)       \
  do {                            \
    long before = live;           \
    void *block = operator make;  \
    CHECK(live == before + 1);    \
    operator release;             \
    CHECK(live == before);        \
  } while (0)

int main() {
  check_that_malloc_is_ours();
  constexpr std::align_val_t ALIGN{64};
  const std::nothrow_t nothrow{};
  PAIR(new(9), delete(block));
  PAIR(new(9), delete(block, 9));
  PAIR(new(9, nothrow), delete(block, nothrow));
  PAIR(new[](9), delete[](block));
  PAIR(new[](9), delete[](block, 9));
  PAIR(new[](9, nothrow), delete[](block, nothrow));
  PAIR(new(9, ALIGN), delete(block, ALIGN));
  PAIR(new(9, ALIGN), delete(block, 9, ALIGN));
  PAIR(new(9, ALIGN, nothrow), delete(block, ALIGN, nothrow));
  PAIR(new[](9, ALIGN), delete[](block, ALIGN));
  PAIR(new[](9, ALIGN), delete[](block, 9, ALIGN));
  PAIR(new[](9, ALIGN, nothrow), delete[](block, ALIGN, nothrow));
  CHECK(!operator new[](size_t{1} << 60, nothrow));
}
#endif
