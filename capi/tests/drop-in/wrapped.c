// What makes the heap call the system while it holds a lock. Run it with wrappers.c or locking.c preloaded.
//
//     wrapped threads|exhausted
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../check.h"

enum { COUNT = 4000, THREADS = 4 };

// Threads wait for each other's locks, and a trim takes their caches with a fence.
static void *churn(void *unused) {
  void *blocks[COUNT];
  for (int round = 0; round < 100; round++) {
    for (int index = 0; index < COUNT; index++) CHECK(blocks[index] = malloc(24 + index % 4 * 1000));
    for (int index = 0; index < COUNT; index++) free(blocks[index]);
    if (round % 10 == 9) malloc_trim(0);
  }
  return unused;
}

// Free memory decays, and meanwhile a wrapper runs out of memory. It needs a short decay time.
static void exhaust(void) {
  rlim_t limit = status_field("VmSize: %ld") * KIB + 32 * MIB;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  static void *blocks[COUNT];
  int count = 0;
  while ((blocks[count] = malloc(300 * KIB))) CHECK(++count < COUNT);
  CHECK(count > 50);
  // The holes are too short for the wrapper's longest block.
  for (int index = 1; index < count; index += 4) free(blocks[index]);
  CHECK(madvise(NULL, 0, MADV_NORMAL) == 0);
  for (int round = 0; round < 5; round++) usleep(30000), free(malloc(300 * KIB));
  for (int index = 0; index < count; index++)
    if (index % 4 != 1) free(blocks[index]);
  CHECK(malloc(16 * MIB));
}

int main(int count, char **arguments) {
  check_that_malloc_is_ours();
  CHECK(count == 2);
  if (!strcmp(arguments[1], "exhausted")) return exhaust(), 0;
  pthread_t threads[THREADS];
  for (int index = 0; index < THREADS; index++) CHECK(pthread_create(&threads[index], NULL, churn, NULL) == 0);
  for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}
