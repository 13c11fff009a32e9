// The functions of <malloc.h> that describe or tune the heap, on a thread with the least stack.
// It prints the document of `malloc_info`.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "check.h"

static char text[64 << 10];
static FILE *stream, *full;

static void *use_each(void *unused) {
  void *blocks[] = {malloc(1), calloc(1, 70 * KIB), reallocarray(realloc(NULL, 9), 40, MIB),
                    memalign(64, 1), valloc(1), pvalloc(1)};
  CHECK(malloc_usable_size(blocks[2]) >= 40 * MIB);
  CHECK(mallinfo2().uordblks >= 40 * MIB && mallinfo().uordblks >= 40 * MIB);
  malloc_stats();
  CHECK(malloc_info(0, stream) == 0);
  CHECK(malloc_info(1, stream) == -1 && errno == EINVAL);
  CHECK(malloc_info(0, full) == -1 && errno == ENOSPC);
  for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++) free(blocks[index]);
  CHECK(mallopt(M_ARENA_MAX, 2) == 1);
  malloc_trim(0);
  return unused;
}

int main(void) {
  check_that_malloc_is_ours();
  CHECK((stream = fmemopen(text, sizeof text, "w")) && (full = fopen("/dev/full", "w")));
  setbuf(full, NULL);
  pthread_t thread;
  pthread_attr_t attributes;
  size_t least = PTHREAD_STACK_MIN > 16 * KIB ? PTHREAD_STACK_MIN : 16 * KIB;
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, least));
  CHECK(!pthread_create(&thread, &attributes, use_each, NULL) && !pthread_join(thread, NULL));
  fclose(stream);
  fputs(text, stdout);
}
