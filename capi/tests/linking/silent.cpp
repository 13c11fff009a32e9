// A C++ program that names nothing of the library's. Its `new` must come to the heap all the same.
#include <vector>

int main() {
  static std::vector<char> kept(48 << 20);
  return kept.back();
}
