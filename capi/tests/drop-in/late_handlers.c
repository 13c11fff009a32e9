// One thread registers so many fork handlers that glibc has to allocate for them, while another forks.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "../check.h"

static atomic_bool is_forking, is_done;
static void note_fork(void) { is_forking = 1; }

static void *register_handlers(void *unused) {
  while (!is_forking) {}
  for (int count = 0; count < 30000; count++) CHECK(pthread_atfork(NULL, NULL, NULL) == 0);
  is_done = 1;
  return unused;
}

static void fork_meanwhile(void) {
  alarm(20);
  pthread_t thread;
  pthread_atfork(note_fork, NULL, NULL);
  CHECK(pthread_create(&thread, NULL, register_handlers, NULL) == 0);
  while (!is_done) {
    if (fork() == 0) _exit(0);
    wait(NULL);
  }
}

int main(void) {
  check_that_malloc_is_ours();
  for (int round = 0, status; round < 100; round++) {
    if (fork() == 0) fork_meanwhile(), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
}
