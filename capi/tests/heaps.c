// Heaps of one's own: `free` and `realloc` take their blocks, on any thread.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>

#include "../include/coreheap.h"
#include "check.h"

enum { COUNT = 3000 };
static char *blocks[COUNT];

static size_t size_of(int index) { return index % 500 == 499 ? MIB : index % 700; }

static size_t fill(coreheap_heap *heap) {
  size_t usable = 0;
  for (int index = 0; index < COUNT; index++) {
    blocks[index] = coreheap_heap_malloc(heap, size_of(index));
    CHECK(blocks[index] && (uintptr_t)blocks[index] % 16 == 0);
    memset(blocks[index], (char)index, size_of(index));
    usable += malloc_usable_size(blocks[index]);
  }
  return usable;
}

static void *free_all(void *unused) {
  for (int index = 0; index < COUNT; index++) {
    CHECK(size_of(index) == 0 || blocks[index][size_of(index) - 1] == (char)index);
    free(blocks[index]);
  }
  return unused;
}

static void blocks_are_credited_wherever_they_are_freed(void) {
  coreheap_heap *heap = coreheap_heap_new();
  size_t usable = fill(heap);
  CHECK(coreheap_heap_allocated(heap) == usable);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, free_all, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(coreheap_heap_allocated(heap) == 0);
  coreheap_heap_delete(heap);
}

static void realloc_stays_in_the_heap_and_its_budget(void) {
  coreheap_heap *heap = coreheap_heap_new();
  coreheap_heap_set_budget(heap, 4 * MIB);
  char *block = strcpy(coreheap_heap_malloc(heap, 5), "kept");
  const size_t sizes[] = {100, 5000, 300 * KIB, 3 * MIB, MIB, 20};
  for (int step = 0; step < 6; step++) {
    CHECK((block = realloc(block, sizes[step])) && strcmp(block, "kept") == 0);
    CHECK(!realloc(block, 5 * MIB) && errno == ENOMEM);
    CHECK(coreheap_heap_allocated(heap) == malloc_usable_size(block));
  }
  errno = 0;
  CHECK(!coreheap_heap_malloc(heap, 4 * MIB) && errno == ENOMEM);
  coreheap_heap_set_budget(heap, COREHEAP_NO_LIMIT);
  CHECK(coreheap_heap_malloc(heap, 4 * MIB) && !coreheap_heap_malloc(heap, SIZE_MAX / 2));
  coreheap_heap_destroy(heap);
}

static void delete_keeps_the_blocks_and_destroy_frees_them(void) {
  size_t before = mallinfo2().uordblks;
  coreheap_heap *heap = coreheap_heap_new();
  size_t usable = fill(heap);
  coreheap_heap_delete(heap);
  CHECK(mallinfo2().uordblks == before + usable);
  free_all(NULL);
  fill(heap = coreheap_heap_new());
  coreheap_heap_destroy(heap);
  CHECK(mallinfo2().uordblks == before);
}

static void a_double_free_aborts(void) {
  int status;
  if (fork() == 0) {
    coreheap_heap *heap = coreheap_heap_new();
    void *block = coreheap_heap_malloc(heap, 40);
    coreheap_heap_malloc(heap, 40);
    close(2);
    free(block);
    free(block);
    _exit(0);
  }
  CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void) {
  coreheap_set_background(COREHEAP_OFF);
  CHECK(!coreheap_heap_malloc(NULL, 1) && errno == EINVAL);
  coreheap_heap_delete(NULL);
  blocks_are_credited_wherever_they_are_freed();
  realloc_stays_in_the_heap_and_its_budget();
  delete_keeps_the_blocks_and_destroy_frees_them();
  a_double_free_aborts();
}
