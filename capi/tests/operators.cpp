// Every form of `new` and `delete` reaches the heap, and fails as C++ says. The program never names
// `malloc`, as many C++ programs do not. It also serves as a plug-in for a C program.
#include <cstdint>
#include <new>
#include <sys/resource.h>

#include "check.h"

constexpr size_t SIZE = 1000, IMPOSSIBLE = PTRDIFF_MAX / 2;
constexpr std::align_val_t ALIGN{256};
using std::nothrow;

static void check_pair(size_t align, void *(*make)(), void (*release)(void *)) {
  size_t before = mallinfo2().uordblks;
  void *block = make();
  CHECK(block && reinterpret_cast<uintptr_t>(block) % align == 0);
  CHECK(mallinfo2().uordblks >= before + SIZE);
  // glibc's sizes are odd multiples of 8.
  CHECK(malloc_usable_size(block) % 16 == 0);
  release(block);
  CHECK(mallinfo2().uordblks == before);
}

#define PAIR(align, make, release) \
  check_pair(align, [] { return operator make; }, [](void *block) { operator release; })

static int handler_calls;
static void give_up_on_third_call() {
  if (++handler_calls == 3) std::set_new_handler(nullptr);
}

// Whether it failed, having called the handler until that gave up.
static bool fails(void *(*make)(), bool should_throw) {
  handler_calls = 0;
  std::set_new_handler(give_up_on_third_call);
  try {
    return !make() && !should_throw && handler_calls == 3;
  } catch (const std::bad_alloc &) {
    return should_throw && handler_calls == 3;
  }
}

static bool a_handler_may_throw() {
  std::set_new_handler([] { throw std::bad_alloc(); });
  bool gives_null = !operator new(IMPOSSIBLE, nothrow);
  std::set_new_handler(nullptr);
  return gives_null;
}

#define THROWS(make) CHECK(fails([] { return operator make; }, true))
#define GIVES_NULL(make) CHECK(fails([] { return operator make; }, false))

static void a_handler_can_make_room() {
  static void *reserve = operator new(300 * MIB);
  rlim_t room = status_field("VmSize: %ld") * KIB + 100 * MIB;
  rlimit limit{room, room};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  std::set_new_handler([] {
    operator delete(reserve);
    reserve = nullptr;
    std::set_new_handler(nullptr);
  });
  operator delete(operator new(250 * MIB));
  CHECK(!reserve);
}

int main() {
  PAIR(16, new(SIZE), delete(block));
  PAIR(16, new(SIZE), delete(block, SIZE));
  PAIR(16, new(SIZE, nothrow), delete(block, nothrow));
  PAIR(16, new[](SIZE), delete[](block));
  PAIR(16, new[](SIZE), delete[](block, SIZE));
  PAIR(16, new[](SIZE, nothrow), delete[](block, nothrow));
  PAIR(256, new(SIZE, ALIGN), delete(block, ALIGN));
  PAIR(256, new(SIZE, ALIGN), delete(block, SIZE, ALIGN));
  PAIR(256, new(SIZE, ALIGN, nothrow), delete(block, ALIGN, nothrow));
  PAIR(256, new[](SIZE, ALIGN), delete[](block, ALIGN));
  PAIR(256, new[](SIZE, ALIGN), delete[](block, SIZE, ALIGN));
  PAIR(256, new[](SIZE, ALIGN, nothrow), delete[](block, ALIGN, nothrow));

  THROWS(new(IMPOSSIBLE));
  THROWS(new[](IMPOSSIBLE));
  THROWS(new(IMPOSSIBLE, ALIGN));
  THROWS(new[](IMPOSSIBLE, ALIGN));
  GIVES_NULL(new(IMPOSSIBLE, nothrow));
  GIVES_NULL(new[](IMPOSSIBLE, nothrow));
  GIVES_NULL(new(IMPOSSIBLE, ALIGN, nothrow));
  GIVES_NULL(new[](IMPOSSIBLE, ALIGN, nothrow));
  CHECK(a_handler_may_throw());
  a_handler_can_make_room();
}
