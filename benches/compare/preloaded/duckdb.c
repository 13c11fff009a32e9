// duckdb takes its buffers from a jemalloc of its own, under these names. Preloaded, this sends them
// to `malloc`, as a build of duckdb without that jemalloc does.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Relaxed: it publishes nothing. It is written once, so that threads do not fight over its line.
static atomic_bool is_used;

void *duckdb_je_malloc(size_t size) {
  if (!atomic_load_explicit(&is_used, memory_order_relaxed)) is_used = 1;
  return malloc(size);
}

void *duckdb_je_realloc(void *block, size_t size) { return realloc(block, size); }

void duckdb_je_free(void *block) { free(block); }

__attribute__((destructor)) static void check_use(void) {
  if (is_used) return;
  fputs("this duckdb's buffers did not come from malloc\n", stderr);
  _exit(1);
}
