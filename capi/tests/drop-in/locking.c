// A preloaded library that wraps the calls for memory, and allocates in them under a lock of its own.
// glibc's heap never comes back to such a wrapper, so it has no guard against recursion.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../check.h"

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

#define WRAP(name)                                                  \
  long name(long a, long b, long c, long d, long e, long f) {       \
    CHECK(pthread_mutex_lock(&lock) == 0);                          \
    free(realloc(malloc(40 * MIB), 400 * MIB));                     \
    long result = syscall(SYS_##name, a, b, c, d, e, f);            \
    pthread_mutex_unlock(&lock);                                    \
    return result;                                                  \
  }

WRAP(mmap)
WRAP(munmap)
WRAP(mremap)
WRAP(madvise)
