/* coreheap: what libcoreheap_malloc offers besides malloc and its relatives.
 *
 * Any thread may call these functions, but no signal handler may. Those that can fail return 0 or an
 * errno value. */
#ifndef COREHEAP_H
#define COREHEAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Gives all free memory back to the system now. */
void coreheap_purge(void);

/* The bytes that the heap has from the system, and whether it is over its soft limit with nothing
 * left to give back. Each takes one load, so a cache can ask on every insertion. */
size_t coreheap_committed(void);
int coreheap_is_under_pressure(void);

/* Limits, in bytes of committed memory. The heap gives back what it can before it grows past the
 * soft limit. Past the hard limit, allocation fails with ENOMEM. */
#define COREHEAP_NO_LIMIT ((size_t)0)
size_t coreheap_limit(void);
size_t coreheap_hard_limit(void);
void coreheap_set_limit(size_t bytes);
void coreheap_set_hard_limit(size_t bytes);

/* How long free memory stays. Any negative time is for ever. */
void coreheap_set_decay_ms(int64_t milliseconds);

/* Whether a background thread gives memory back. Any other value is EINVAL. */
enum { COREHEAP_OFF = 0, COREHEAP_ON = 1, COREHEAP_AUTO = 2 };
int coreheap_set_background(int setting);

/* The settings in force and the statistics, as JSON. These work as snprintf does: they write at most
 * `size` bytes, the last of them a NUL, and return the length of the whole text. `buffer` may be null
 * if `size` is 0. They allocate nothing. */
size_t coreheap_settings_json(char *buffer, size_t size);
size_t coreheap_stats_json(char *buffer, size_t size);

/* Heaps of one's own. free, realloc and malloc_usable_size take their blocks on any thread, and
 * realloc keeps a block in its heap. */
typedef struct coreheap_heap coreheap_heap;

/* These two fail as malloc does, with null and errno. */
coreheap_heap *coreheap_heap_new(void);
void *coreheap_heap_malloc(coreheap_heap *heap, size_t size);
/* The usable bytes of its live blocks. */
size_t coreheap_heap_allocated(const coreheap_heap *heap);
/* A request that would take those past the budget fails. COREHEAP_NO_LIMIT is no budget. */
void coreheap_heap_set_budget(coreheap_heap *heap, size_t bytes);
/* Gives up the handle. The blocks stay valid, and the heap ends with the last of them. */
void coreheap_heap_delete(coreheap_heap *heap);
/* Frees all of its blocks too. No other thread may be using the heap or its blocks. */
void coreheap_heap_destroy(coreheap_heap *heap);

/* Heap profiles. Until one is started, they cost a call at most one comparison. */

/* Discards the last profile and starts to sample, unless sampling is under way. */
int coreheap_profile_start(void);
/* Takes no more samples. The profile stays, and still sees its blocks being freed. */
int coreheap_profile_stop(void);
int coreheap_profile_is_running(void);
/* The mean number of bytes from one sample to the next. */
int coreheap_profile_set_sample_interval(size_t bytes);
/* Writes the profile so far to a file in pprof's format, with functions but no lines. */
int coreheap_profile_dump(const char *path);

#ifdef __cplusplus
}
#endif

#endif
