// Runs the `main` of a plug-in that has its runtime to itself, as an interpreter's extensions do.
#include <dlfcn.h>

#include "check.h"

int main(int count, char **arguments) {
  void *plug_in = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  CHECK(plug_in);
  return ((int (*)(void))dlsym(plug_in, "main"))();
}
