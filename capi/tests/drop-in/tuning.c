// `mallopt` and `malloc_trim` do what their users mean.
//
//     tuning keep|undone|pinned|capped|mmap_max|mmap_threshold|trim
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "../check.h"

static long faults(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_minflt;
}

enum { COUNT = 3000 };
static char *blocks[COUNT];

// About 40 MiB, in blocks of every kind.
static void use_memory(void) {
  for (size_t index = 0; index < COUNT; index++) {
    size_t size = index == 0 ? 20 * MIB : index % 300 == 0 ? MIB : index % 30 == 0 ? 50 * KIB : index;
    blocks[index] = memset(malloc(size), 1, size);
  }
  for (size_t index = 0; index < COUNT; index++) free(blocks[index]);
}

// As a real-time program does: it touches a reserve, frees it, and must then take no more faults.
// Returns how many pages it faults in, over several times the decay time.
static long faults_after_reserving(void) {
  free(memset(malloc(100 * MIB), 1, 100 * MIB));
  // The test's own pages must not count.
  memset(blocks, 0, sizeof blocks), usleep(1);
  long before = faults();
  for (int round = 0; round < 3; round++) {
    usleep(100000);
    free(malloc(300 * KIB));
    use_memory();
  }
  return faults() - before;
}

static void keep(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
  long taken = faults_after_reserving();
  printf("%ld faults\n", taken);
  CHECK(taken <= 2);
}

static void undone(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_TRIM_THRESHOLD, 128 * KIB) == 1);
  CHECK(faults_after_reserving() > 5000);
}

// A pipe holds the very page that is spliced into it, as a device holds a registered buffer. So what
// is written to the address later comes out of the pipe only if the page is still in its place.
static int pin(char *address) {
  int ends[2];
  CHECK(pipe(ends) == 0 && vmsplice(ends[1], &(struct iovec){address, 1}, 1, 0) == 1);
  return ends[0];
}

static void check_pin(int pipe, volatile char *address) {
  char seen, before = *address;
  *address = 77;
  CHECK(read(pipe, &seen, 1) == 1 && seen == 77);
  *address = before;
}

static void pinned(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1);
  for (size_t size = 40 * KIB; size < 100 * MIB; size *= 6) {
    char *block = memset(malloc(size), 1, size), *middle = block + size / 2;
    int pipes[] = {pin(middle), pin(middle)};
    free(block);
    block = calloc(1, size);
    check_pin(pipes[0], middle);
    // A neighbour makes it move.
    CHECK(malloc(size) && (block = realloc(memset(block, 1, size), 3 * size)));
    check_pin(pipes[1], middle);
  }
}

// How much stays when 400 MiB are freed.
static size_t kept_of_large_blocks(void) {
  size_t before = resident_bytes();
  for (int index = 0; index < 50; index++) blocks[index] = memset(malloc(8 * MIB), 1, 8 * MIB);
  for (int index = 0; index < 50; index++) free(blocks[index]);
  return resident_bytes() - before;
}

static void capped(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, 256 * MIB) == 1);
  size_t kept = kept_of_large_blocks();
  // The cap leaves out the few MiB that an arena keeps, and the heap's records.
  CHECK(kept > 128 * MIB && kept < 266 * MIB);
}

static void mmap_max(void) {
  CHECK(mallopt(M_MMAP_MAX, 0) == 1);
  CHECK(kept_of_large_blocks() < 80 * MIB);
}

static void mmap_threshold(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_THRESHOLD, MIB) == 1);
  CHECK(kept_of_large_blocks() < 2 * MIB);
}

static void trim(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1);
  size_t before = resident_bytes();
  use_memory();
  CHECK(resident_bytes() > before + 30 * MIB);
  CHECK(malloc_trim(0) == 1 && resident_bytes() < before + 2 * MIB && malloc_trim(0) == 0);
}

#define CASE(name) \
  if (!strcmp(arguments[1], #name)) return name(), 0

int main(int count, char **arguments) {
  check_that_malloc_is_ours();
  CHECK(count == 2);
  CASE(keep);
  CASE(undone);
  CASE(pinned);
  CASE(capped);
  CASE(mmap_max);
  CASE(mmap_threshold);
  CASE(trim);
  return 2;
}
