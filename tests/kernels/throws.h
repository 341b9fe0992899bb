#pragma once

#include <gmock/gmock.h>

#include <string>

#include "gemmd/error.h"

namespace gemmd {

// Matches a function that throws an Error with this code and these words in its message.
inline auto fails_with(ErrorCode code, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

inline auto is_rejected(const std::string& words) {
  return fails_with(ErrorCode::kInvalidArgument, words);
}

}  // namespace gemmd
