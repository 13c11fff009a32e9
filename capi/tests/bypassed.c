// With COREHEAP_BYPASS=on, each function hands its blocks to glibc's heap and takes them back.
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>

#include "check.h"

int main(void) {
  for (size_t size = 1; size < 4 * MIB; size *= 7) {
    char *blocks[] = {malloc(size), calloc(1, size), memalign(4 * KIB, size)};
    CHECK(blocks[1][size - 1] == 0 && (uintptr_t)blocks[2] % (4 * KIB) == 0);
    for (int index = 0; index < 3; index++) {
      CHECK(malloc_usable_size(blocks[index]) >= size);
      char *grown = realloc(memset(blocks[index], 7, size), 3 * size);
      CHECK(grown[0] == 7 && grown[size - 1] == 7 && mallinfo2().uordblks < 64 * KIB);
      free(grown);
    }
  }
  // glibc's least block.
  CHECK(malloc_usable_size(malloc(1)) == 3 * sizeof(size_t));
}
