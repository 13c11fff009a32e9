// `fork` while other threads allocate, some of them under a library's lock or under stdio's.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>

#include "check.h"

void allocate_under_lock(void);

enum { THREADS = 8, SHARED = 64 };
static atomic_bool is_done;
static void *_Atomic shared[SHARED];

static void replace_shared(unsigned *seed) {
  size_t size = 1 + rand_r(seed) % (1 << rand_r(seed) % 20);
  char *block = malloc(size);
  CHECK(block);
  block[0] = block[size - 1] = 1;
  free(atomic_exchange(&shared[rand_r(seed) % SHARED], block));
}

// As `getline` does, it allocates while it holds a stream.
static void allocate_under_stream(void) {
  flockfile(stdout);
  free(malloc(300 * KIB));
  funlockfile(stdout);
}

static void *work(void *number) {
  for (unsigned seed = (size_t)number; !is_done; usleep(200))
    for (int step = 0; step < 50; step++) switch ((size_t)number) {
        case 0: allocate_under_lock(); break;
        case 1: allocate_under_stream(); break;
        // It holds the list of streams, which `fork` needs, while it waits for each.
        case 2: fflush(NULL); break;
        default: replace_shared(&seed);
      }
  return NULL;
}

static void *use_heap_and_stdio(void *unused) {
  for (unsigned seed = 1, step = 0; step < 20; step++) replace_shared(&seed);
  fflush(NULL);
  return unused;
}

static void briefly(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, use_heap_and_stdio, NULL) == 0);
  use_heap_and_stdio(NULL);
  pthread_join(thread, NULL);
}

static void *spike(void *unused) {
  enum { COUNT = 32 << 10 };
  static char *blocks[COUNT];
  for (size_t index = 0; index < COUNT; index++) {
    size_t size = 16 + index % 500 * 16;
    blocks[index] = memset(malloc(size), 1, size);
  }
  for (size_t index = 0; index < COUNT; index++) free(blocks[index]);
  return unused;
}

static void *spike_and_wait(void *limit) {
  spike(NULL);
  for (int tries = 0; resident_bytes() > *(size_t *)limit; tries++) {
    CHECK(tries < 600);
    usleep(50000);
  }
  return NULL;
}

// Alone, a child gets no thread from us and keeps little. With a thread, it gives back the rest.
static void give_memory_back(void) {
  size_t before = resident_bytes(), limit = before + 16 * MIB;
  spike(NULL);
  CHECK(thread_count() == 1 && resident_bytes() <= before + 80 * MIB);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, spike_and_wait, &limit) == 0);
  pthread_join(thread, NULL);
}

static void in_child(void (*body)(void)) {
  int status;
  pid_t child = fork();
  if (child == 0) {
    alarm(100);
    body();
    _exit(0);
  }
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **arguments) {
  check_that_malloc_is_ours();
  CHECK(count == 2);
  // glibc leaves its locks alone when the parent has one thread.
  in_child(briefly);
  pthread_t threads[THREADS];
  for (size_t index = 0; index < THREADS; index++)
    CHECK(pthread_create(&threads[index], NULL, work, (void *)index) == 0);
  for (int forks = atoi(arguments[1]); forks > 0; forks--) in_child(briefly);
  in_child(give_memory_back);
  is_done = 1;
  for (size_t index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}
