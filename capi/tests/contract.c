// Each function against what the C standard, POSIX and glibc's manual promise.
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>

#include "check.h"

// No header here declares these, and glibc may lack them, so a preload supplies them.
#define WEAK __attribute__((weak))
WEAK void free_sized(void *, size_t), free_aligned_sized(void *, size_t, size_t), cfree(void *);
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), *__libc_valloc(size_t), *__libc_pvalloc(size_t);
void __libc_free(void *);

#define FAILS(call, error) CHECK((errno = 0, (call) == NULL && errno == (error)))

static bool is_aligned(void *block, size_t align) { return block && (uintptr_t)block % align == 0; }
static size_t least(size_t a, size_t b) { return a < b ? a : b; }

// Patterns cover a short block, and thin out in a long one.
static size_t next_offset(size_t offset) { return offset + 1 + offset / 512; }
static unsigned char pattern(size_t offset, unsigned seed) { return offset % 251 + seed; }

static void fill(unsigned char *block, size_t size, unsigned seed) {
  for (size_t at = 0; at < size; at = next_offset(at)) block[at] = pattern(at, seed);
  if (size) block[size - 1] = pattern(size - 1, seed);
}

// Whether the first `size` bytes are as `fill` left them in a block of `filled` bytes.
static bool holds(unsigned char *block, size_t size, size_t filled, unsigned seed) {
  for (size_t at = 0; at < least(size, filled); at = next_offset(at))
    if (block[at] != pattern(at, seed)) return false;
  return size < filled || !filled || block[filled - 1] == pattern(filled - 1, seed);
}

// Fills all that is usable, reallocates, and checks that all of it that fits has come along.
static void *checked_realloc(void *block, size_t size, unsigned seed) {
  size_t usable = malloc_usable_size(block);
  fill(block, usable, seed);
  block = realloc(block, size);
  CHECK(is_aligned(block, 16) && malloc_usable_size(block) >= size);
  CHECK(holds(block, size, usable, seed));
  return block;
}

static void zero_sizes_and_null(void) {
  void *blocks[] = {malloc(0),   malloc(0),           calloc(0, 8),         calloc(SIZE_MAX, 0),
                    valloc(0),   realloc(NULL, 0),    aligned_alloc(64, 0), memalign(MIB, 0),
                    pvalloc(0),  reallocarray(NULL, 0, 0)};
  size_t count = sizeof blocks / sizeof *blocks;
  for (size_t a = 0; a < count; a++) {
    CHECK(is_aligned(blocks[a], 16));
    for (size_t b = 0; b < a; b++) CHECK(blocks[a] != blocks[b]);
  }
  errno = EDOM;
  for (size_t a = 0; a < count; a++)
    CHECK((a % 2 ? realloc(blocks[a], 0) : reallocarray(blocks[a], 7, 0)) == NULL);
  free(NULL);
  free_sized(NULL, 0);
  free_aligned_sized(NULL, 64, 0);
  CHECK(malloc_usable_size(NULL) == 0 && errno == EDOM);
}

static void every_alignment(void) {
  for (size_t align = 1; align <= 1024 * MIB; align *= 2) {
    size_t sizes[] = {1, align - 1, align, align + 1, 3 * align};
    for (unsigned index = 0; index < 5; index++) {
      size_t size = sizes[index], other = sizes[(index + 2) % 5] + 1;
      void *blocks[3] = {aligned_alloc(align, size), memalign(align, size)};
      CHECK(posix_memalign(&blocks[2], align < sizeof(void *) ? sizeof(void *) : align, size) == 0);
      for (unsigned way = 0; way < 3; way++)
        CHECK(is_aligned(blocks[way], align) && malloc_usable_size(blocks[way]) >= size);
      free_aligned_sized(blocks[0], align, size);
      // A block may be copied, and so made resident, up to the new size.
      free(checked_realloc(blocks[1], least(other, 40 * MIB), index));
      free_sized(checked_realloc(blocks[2], 100, index), 100);
    }
  }
}

static void bad_alignments(void) {
  size_t bad[] = {0, 3, 12, 24, 4097, SIZE_MAX / 2, SIZE_MAX};
  void *block = &block;
  for (size_t index = 0; index < sizeof bad / sizeof *bad; index++) {
    FAILS(aligned_alloc(bad[index], 48), EINVAL);
    errno = EDOM;
    CHECK(posix_memalign(&block, bad[index], 48) == EINVAL && block == &block && errno == EDOM);
  }
  CHECK(posix_memalign(&block, sizeof(void *) / 2, 48) == EINVAL);
  FAILS(memalign(SIZE_MAX / 2 + 2, 1), EINVAL);
  for (size_t align = SIZE_MAX / 2 + 1; align > SIZE_MAX / 16; align /= 2) {
    FAILS(aligned_alloc(align, 1), ENOMEM);
    FAILS(memalign(align, 0), ENOMEM);
  }
  CHECK(is_aligned(block = memalign(4097, 1), 8192));
  free(block);
  CHECK(is_aligned(block = memalign(0, 1), 16));
  free(block);
}

static void whole_pages(void) {
  size_t page = sysconf(_SC_PAGESIZE);
  void *plain = valloc(page + 1), *padded = pvalloc(page + 1);
  CHECK(is_aligned(plain, page) && is_aligned(padded, page));
  CHECK(malloc_usable_size(padded) >= 2 * page);
  free(plain);
  free(padded);
}

static void impossible_sizes(void) {
  size_t sizes[] = {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX - 4096, (size_t)PTRDIFF_MAX + 1, PTRDIFF_MAX,
                    PTRDIFF_MAX - 15, PTRDIFF_MAX - 4096, PTRDIFF_MAX - 4 * MIB, PTRDIFF_MAX / 4};
  void *kept[] = {malloc(40), malloc(50 * KIB), malloc(MIB), malloc(40 * MIB), memalign(MIB, 1)};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
    size_t size = sizes[index];
    FAILS(malloc(size), ENOMEM);
    FAILS(calloc(1, size), ENOMEM);
    FAILS(calloc(size, 16), ENOMEM);
    FAILS(realloc(NULL, size), ENOMEM);
    FAILS(aligned_alloc(64, size), ENOMEM);
    FAILS(memalign(4 * MIB, size), ENOMEM);
    FAILS(valloc(size), ENOMEM);
    FAILS(pvalloc(size), ENOMEM);
    void *block = &block;
    errno = EDOM;
    CHECK(posix_memalign(&block, 64, size) == ENOMEM && block == &block && errno == EDOM);
    for (size_t kind = 0; kind < sizeof kept / sizeof *kept; kind++) {
      size_t usable = malloc_usable_size(kept[kind]);
      fill(kept[kind], usable, index);
      FAILS(realloc(kept[kind], size), ENOMEM);
      FAILS(reallocarray(kept[kind], size, 16), ENOMEM);
      // The product wraps to 0, which would free the block.
      FAILS(reallocarray(kept[kind], SIZE_MAX / 2 + 1, 2), ENOMEM);
      CHECK(malloc_usable_size(kept[kind]) == usable && holds(kept[kind], usable, usable, index));
    }
  }
  for (size_t kind = 0; kind < sizeof kept / sizeof *kept; kind++) free(kept[kind]);
}

static void calloc_clears_what_was_dirty(void) {
  for (size_t size = 1; size < 48 * MIB; size += 1 + size / 5) {
    unsigned char *block = malloc(size);
    free(memset(block, 0xff, malloc_usable_size(block)));
    block = calloc(size, 1);
    CHECK(block && block[0] == 0 && memcmp(block, block + 1, malloc_usable_size(block) - 1) == 0);
    free(block);
  }
}

// Blocks of every kind turn into each other, and none overlaps another.
static void random_reallocations(void) {
  enum { SLOTS = 200 };
  unsigned char *blocks[SLOTS] = {0};
  srandom(1);
  for (unsigned step = 0; step < 60000; step++) {
    unsigned slot = random() % SLOTS, bits = step % 500 ? 1 + random() % 19 : 26;
    size_t size = 1 + random() % ((size_t)1 << bits), usable = malloc_usable_size(blocks[slot]);
    CHECK(holds(blocks[slot], usable, usable, slot));
    errno = EDOM;
    if (step % 7) {
      blocks[slot] = checked_realloc(blocks[slot], size, slot);
    } else {
      free(blocks[slot]);
      blocks[slot] = memalign((size_t)1 << random() % 23, size);
    }
    CHECK(errno == EDOM);
    fill(blocks[slot], malloc_usable_size(blocks[slot]), slot);
  }
  for (unsigned slot = 0; slot < SLOTS; slot++) free(blocks[slot]);
}

static void other_names_share_the_heap(void) {
  void *blocks[] = {__libc_malloc(9), __libc_calloc(3, 3), __libc_realloc(malloc(1), 900),
                    __libc_memalign(64, 9), __libc_valloc(9), __libc_pvalloc(9), strdup("from libc")};
  for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++)
    __libc_free(checked_realloc(blocks[index], 5000, index));
  cfree(malloc(1));
}

static void figures_and_trimming(void) {
  enum { COUNT = 8000, SIZE = 1024 };
  static void *blocks[COUNT];
  malloc_trim(0);
  size_t before = mallinfo2().uordblks;
  for (int index = 0; index < COUNT; index++) blocks[index] = memset(malloc(SIZE), 1, SIZE);
  struct mallinfo2 info = mallinfo2();
  // The tiny heap counts its headers too.
  size_t each = (info.uordblks - before) / COUNT, usable = malloc_usable_size(blocks[0]);
  CHECK(each >= usable && each <= usable + 32);
  CHECK(info.arena == info.uordblks + info.fordblks && mallinfo().uordblks == (int)info.uordblks);
  size_t full = resident_bytes();
  for (int index = 0; index < COUNT; index++) free(blocks[index]);
  size_t committed = mallinfo2().arena;
  CHECK(malloc_trim(0) == (mallinfo2().arena < committed));
  CHECK(malloc_trim(0) == 0 && resident_bytes() < full - COUNT * SIZE * 0.9);
  CHECK(mallopt(M_ARENA_MAX, 1) == 1);
}

// Address space runs out for each new size in turn. It comes last, since the limit stays.
static void shrinking_never_fails(void) {
  enum { COUNT = 6 };
  size_t from[COUNT] = {40 * MIB, 8 * MIB, 2 * MIB, 100 * KIB, 3000, 1};
  size_t to[COUNT] = {MIB, 200 * KIB, 5000, 9000, 24, 1};
  unsigned char *blocks[COUNT];
  for (int index = 0; index < COUNT; index++) {
    blocks[index] = memalign(index == COUNT - 1 ? MIB : 16, from[index]);
    fill(blocks[index], from[index], index);
  }
  rlim_t limit = status_field("VmSize: %ld") * KIB;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  for (int index = 0; index < COUNT; index++) {
    for (size_t size = 64 * MIB; size > to[index]; size /= 2)
      while (malloc(size)) {}
    while (malloc(to[index])) {}
    errno = EDOM;
    unsigned char *block = realloc(blocks[index], to[index]);
    CHECK(block && errno == EDOM && holds(block, to[index], from[index], index));
  }
}

int main(void) {
  check_that_malloc_is_ours();
  size_t before = mallinfo2().uordblks;
  zero_sizes_and_null();
  every_alignment();
  bad_alignments();
  whole_pages();
  impossible_sizes();
  calloc_clears_what_was_dirty();
  random_reallocations();
  other_names_share_the_heap();
  figures_and_trimming();
  CHECK(mallinfo2().uordblks == before);
  shrinking_never_fails();
}
