// Each misuse that the manual says is detected ends the process, with the address and the cause.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

static void free_once(void *pointer) { free(pointer); }
static void reallocate(void *pointer) { free(realloc(pointer, 24)); }
static void measure(void *pointer) { malloc_usable_size(pointer); }
static void free_twice(void *pointer) { free(pointer), free(pointer); }
static void free_and_reallocate(void *pointer) { free(pointer), reallocate(pointer); }
static void free_around_another(void *pointer) {
  void *other = malloc(malloc_usable_size(pointer));
  free(pointer), free(other), free(pointer);
}
static void free_after_moving(void *pointer) {
  size_t size = malloc_usable_size(pointer);
  CHECK(realloc(pointer, size < 100 * KIB ? 2 * size : 16) != pointer);
  free(pointer);
}
// By then the block has left the cache.
static void free_after_many(void *pointer) {
  static void *others[20000];
  size_t size = malloc_usable_size(pointer), count = size < KIB ? 20000 : 20 * MIB / size;
  for (size_t index = 0; index < count; index++) others[index] = malloc(size);
  free(pointer);
  for (size_t index = 1; index < count; index += 2) free(others[index]);
  free(pointer);
}
static void *free_and_end(void *pointer) { return free(pointer), NULL; }
static void free_in_two_threads(void *pointer) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, free_and_end, pointer) && !pthread_join(thread, NULL));
  free(pointer);
}
static void (*other_way)(void *, size_t, size_t);
static void free_twice_in_the_other_way(void *pointer) {
  size_t size = malloc_usable_size(pointer);
  other_way(pointer, size, 0), other_way(pointer, size, 0);
}

static void expect_abort(void (*misuse)(void *), void *pointer, const char *cause) {
  int ends[2], status;
  CHECK(pipe(ends) == 0);
  if (fork() == 0) {
    dup2(ends[1], STDERR_FILENO);
    misuse(pointer);
    _exit(0);
  }
  close(ends[1]);
  char message[400] = {0}, start[64];
  CHECK(read(ends[0], message, sizeof message - 1) > 0);
  close(ends[0]);
  CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
  snprintf(start, sizeof start, "coreheap: %p: ", pointer);
  CHECK(strstr(message, start) == message && strstr(message, cause));
}

// Here they are those that the block held while it was free.
static void a_valid_program_may_hold_any_bytes(size_t size) {
  static size_t *others[1000];
  size_t *block = malloc(size), count = 0;
  free(block);
  size_t mark = *(volatile size_t *)block;
  while (count < 1000 && (others[count++] = malloc(size)) != block) {}
  for (size_t index = 0; index < count; index++) {
    CHECK(others[index] != block || *block != mark);
    *others[index] = mark;
    free(realloc(others[index], size));
  }
}

int main(void) {
  check_that_malloc_is_ours();
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  static char in_data[64];
  char on_stack[64], *large = malloc(MIB), *huge = malloc(64 * MIB);
  void *mapped = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  void *invalid[] = {in_data,    on_stack,        mapped,    (void *)16,    (void *)-16,
                     large + 16, large + 4 * KIB, huge + 16, huge + 2 * MIB};
  for (size_t index = 0; index < sizeof invalid / sizeof *invalid; index++) {
    expect_abort(free_once, invalid[index], "invalid pointer");
    expect_abort(reallocate, invalid[index], "invalid pointer");
    expect_abort(measure, invalid[index], "invalid pointer");
  }
  void *uncached[] = {large, huge, memalign(64 * KIB, 1)};
  for (size_t index = 0; index < sizeof uncached / sizeof *uncached; index++) {
    expect_abort(free_twice, uncached[index], "double free");
    expect_abort(free_and_reallocate, uncached[index], "double free");
  }

  void (*mistakes[])(void *) = {free_twice,        free_and_reallocate, free_around_another,
                                free_after_moving, free_after_many,     free_in_two_threads};
  for (size_t size = 1; size <= 256 * KIB; size = size * 5 / 2 + 9) {
    for (int round = 0; round < 100; round++) free(malloc(size));
    for (size_t index = 0; index < sizeof mistakes / sizeof *mistakes; index++)
      expect_abort(mistakes[index], memset(malloc(size), 1, size), "double free");
    char *block = malloc(size);
    size_t inside[] = {1, 8, malloc_usable_size(block) - 8, malloc_usable_size(block) / 32 * 16};
    for (size_t index = 0; index < 4 && inside[index]; index++) {
      expect_abort(free_once, block + inside[index], "invalid pointer");
      expect_abort(reallocate, block + inside[index], "invalid pointer");
    }
    a_valid_program_may_hold_any_bytes(size);
  }
  const char *ways[] = {"free_sized", "sdallocx", "_ZdlPv", "_ZdlPvm", "_ZdaPvm"};
  for (size_t index = 0; index < sizeof ways / sizeof *ways; index++) {
    CHECK(other_way = dlsym(RTLD_DEFAULT, ways[index]));
    expect_abort(free_twice_in_the_other_way, malloc(40), "double free");
  }
}
