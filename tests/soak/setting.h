#pragma once

#include <cstdlib>
#include <string>

namespace gemmd::test {

// The number in an environment variable, for a longer run or another seed.
inline int setting(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoi(text);
}

}  // namespace gemmd::test
