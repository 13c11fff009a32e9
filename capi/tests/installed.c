/* For ci/install.sh: every function of coreheap.h. It prints the settings and the statistics.
 * It writes a profile to the path in its argument. */
#include <coreheap.h>
#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static void *volatile last;
static char text[1 << 16];

static size_t committed(void) {
  coreheap_stats_json(text, sizeof text);
  return strtoull(strstr(text, "\"committed\":") + strlen("\"committed\":"), NULL, 10);
}

static void settings(void) {
  coreheap_set_limit(100 * MIB);
  CHECK(coreheap_limit() == 100 * MIB && coreheap_hard_limit() == COREHEAP_NO_LIMIT);
  CHECK(coreheap_set_background(COREHEAP_OFF) == 0 && coreheap_set_background(7) == EINVAL);
  coreheap_set_decay_ms(-1);

  char start[6] = "xxxxx";
  size_t len = coreheap_settings_json(NULL, 0);
  CHECK(coreheap_settings_json(start, 4) == len && memcmp(start, "{\"h\0x", 6) == 0);
  CHECK(coreheap_settings_json(text, len + 1) == len && strlen(text) == len);
  puts(text);
}

static void purging(void) {
  static void *blocks[512];
  for (int i = 0; i < 512; i++) blocks[i] = memset(last = malloc(64 << 10), 1, 64 << 10);
  for (int i = 0; i < 512; i++) free(blocks[i]);
  CHECK(committed() >= 16 * MIB);
  coreheap_purge();
  CHECK(committed() < 4 * MIB && coreheap_committed() == committed());
  puts(text);
}

static void pressure(void) {
  CHECK(!coreheap_is_under_pressure());
  CHECK((last = malloc(coreheap_limit() + 20 * MIB)) && coreheap_is_under_pressure());
  free(last);
  coreheap_purge();
  CHECK(!coreheap_is_under_pressure());
}

static void hard_limit(void) {
  coreheap_set_hard_limit(64 * MIB);
  CHECK(coreheap_hard_limit() == 64 * MIB);
  CHECK(!(last = malloc(128 * MIB)) && errno == ENOMEM);
  coreheap_set_hard_limit(COREHEAP_NO_LIMIT);
  CHECK((last = malloc(128 * MIB)));
  free(last);
}

static void shrinking_makes_room(void) {
  static void *blocks[1000];
  int count = 0;
  coreheap_set_hard_limit(32 * MIB);
  while ((blocks[count] = malloc(60000))) CHECK(++count < 1000);
  for (int i = 0; i < count; i++) CHECK(malloc_usable_size(blocks[i] = realloc(blocks[i], 3000)) < 6000);
  CHECK(count > 100 && (last = malloc(60000)));
  free(last);
  while (count--) free(blocks[count]);
  coreheap_set_hard_limit(COREHEAP_NO_LIMIT);
}

__attribute__((noinline)) void leaking_site(void) {
  for (int i = 0; i < 1000; i++) last = malloc(10000);
}

/* Its block is freed after the profile has stopped, and must not show as live. */
__attribute__((noinline)) void *freed_site(void) { return last = malloc(10000); }

/* libgcc sorts registered tables when it next unwinds, and allocates for that under its lock. */
static void unwind_as_after_a_jit(void) {
  extern void __register_frame(void *);
  static const uint32_t tables[] = {12, 0, 0x78010001, 0x10, 20, 20, 0x1000, 0, 0x10, 0, 0};
  void *frames[8];
  __register_frame((void *)tables);
  CHECK(backtrace(frames, 8) > 1);
}

static void profile(const char *path) {
  CHECK(coreheap_profile_set_sample_interval(1) == 0 && coreheap_profile_start() == 0);
  CHECK(coreheap_profile_is_running());
  unwind_as_after_a_jit();
  leaking_site();
  void *stale = freed_site();
  CHECK(coreheap_profile_stop() == 0 && !coreheap_profile_is_running());
  free(stale);
  CHECK(coreheap_profile_dump("/no/such/directory") == ENOENT && coreheap_profile_dump(NULL) == EINVAL);
  CHECK(coreheap_profile_dump(path) == 0);
}

int main(int count, char **arguments) {
  settings();
  purging();
  pressure();
  hard_limit();
  shrinking_makes_room();
  CHECK(count == 2);
  profile(arguments[1]);
  return 0;
}
