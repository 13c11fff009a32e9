// A program with a `malloc` of its own inherits the preload. All that is built on `malloc` reaches it.
#include <cstdint>
#include <cstring>
#include <new>

#include "check.h"

// Blocks lie 8 KiB apart, and are never used again.
alignas(8192) static char blocks[1000][8192];
static size_t made, live;
static bool is_mine(void *block) { return size_t((char *)block - *blocks) < sizeof blocks; }

extern "C" {
void *malloc(size_t size) { return size > sizeof *blocks ? nullptr : (live++, blocks[made++]); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *aligned_alloc(size_t, size_t size) { return malloc(size); }
int posix_memalign(void **result, size_t, size_t size) { return !(*result = malloc(size)); }
size_t malloc_usable_size(void *) { return sizeof *blocks; }
void free(void *block) {
  CHECK(!block || is_mine(block));
  live -= !!block;
}
void *realloc(void *block, size_t size) {
  CHECK(!block || is_mine(block));
  return block ? block : malloc(size);
}

[[gnu::weak]] void free_sized(void *, size_t), free_aligned_sized(void *, size_t, size_t), cfree(void *);
[[gnu::weak]] void *mallocx(size_t, int), *rallocx(void *, size_t, int), sdallocx(void *, size_t, int);
}

static void *mine(void *block) {
  CHECK(is_mine(block));
  return block;
}

int main() {
  size_t before = live;
  cfree(mine(reallocarray(mine(reallocarray(nullptr, 2, 8)), 100, 8)));
  free_sized(malloc(9), 9);
  free_aligned_sized(aligned_alloc(64, 64), 64, 64);
  for (int flags : (int[]){0, 0x40, 6}) sdallocx(mine(rallocx(mine(mallocx(9, flags)), 900, flags)), 900, flags);
  operator delete(mine(operator new(9)), 9);
  operator delete[](mine(operator new[](9, std::align_val_t{64}, std::nothrow)), std::align_val_t{64});
  CHECK(live == before);
}
