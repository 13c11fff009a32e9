// jemalloc's functions for blocks, against its manual, and mixed with the standard ones.
#include <jemalloc/jemalloc.h>
#include <stdint.h>
#include <string.h>

#include "check.h"

static int is_all(unsigned char *block, size_t from, size_t to, int byte) {
  while (from < to && block[from] == byte) from++;
  return from >= to;
}

static void leave_dirt(size_t size, int flags) {
  void *block = mallocx(size, flags);
  dallocx(memset(block, 0xff, sallocx(block, 0)), flags);
}

static void check_block(size_t size, size_t align) {
  int plain = MALLOCX_ALIGN(align) | MALLOCX_TCACHE_NONE | MALLOCX_ARENA(0), zero = plain | MALLOCX_ZERO;
  leave_dirt(size, plain);
  unsigned char *block = mallocx(size, zero);
  size_t real = sallocx(block, 0);
  CHECK((uintptr_t)block % align == 0 && real >= size && is_all(block, 0, real, 0));
  CHECK(real == nallocx(size, plain) && real == malloc_usable_size(block));
  memset(block, 7, real);

  size_t resized = xallocx(block, 2 * real, real, zero);
  CHECK(resized == sallocx(block, 0) && is_all(block, real, resized, 0));
  CHECK(!rallocx(block, SIZE_MAX / 4, plain));

  leave_dirt(3 * real, plain);
  block = rallocx(block, 3 * real, zero);
  CHECK((uintptr_t)block % align == 0 && sallocx(block, 0) >= 3 * real);
  CHECK(is_all(block, 0, real, 7) && is_all(block, real, sallocx(block, 0), 0));
  block = rallocx(block, size / 2 + 1, zero);
  CHECK((uintptr_t)block % align == 0 && is_all(block, 0, size / 2 + 1, 7));
  sdallocx(block, size / 2 + 1, plain);
}

int main(void) {
  size_t before = mallinfo2().uordblks;
  void *block = mallocx(MIB, 0);
  CHECK(mallinfo2().uordblks >= before + MIB);
  free(realloc(block, 5));
  sdallocx(malloc(100), 100, 0);
  dallocx(rallocx(strdup("from libc"), 5000, 0), 0);

  for (size_t align = 1; align <= 4 * MIB; align *= 4)
    for (size_t size = 1; size < 6 * MIB; size = size * 3 + 1) check_block(size, align);
  CHECK(!mallocx(SIZE_MAX, 0) && !mallocx(1, MALLOCX_LG_ALIGN(62)));
  CHECK(nallocx(SIZE_MAX, 0) == 0 && nallocx(PTRDIFF_MAX - 16, 0) == 0);
  CHECK(mallinfo2().uordblks == before);
}
