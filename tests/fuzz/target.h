#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "gemmd/error.h"

namespace gemmd {

// Each target defines this. It returns whether the input was accepted, and aborts on a finding.
bool try_input(std::string_view input);

template <class... Args>
void require(bool holds, fmt::format_string<Args...> finding, Args&&... args) {
  if (!holds) {
    fmt::print(stderr, "finding: {}\n", fmt::format(finding, std::forward<Args>(args)...));
    std::abort();
  }
}

// What `work` returns, or nothing if it refuses its input. Any other exception is a finding.
template <class Work>
std::optional<std::invoke_result_t<Work>> unless_refused(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    require(error.code() != ErrorCode::kInternal && error.code() != ErrorCode::kUnavailable,
            "bad input is blamed on gemmd: {}", error.what());
    require(*error.what() != '\0', "a refusal gives no reason");
    return std::nullopt;
  }
}

}  // namespace gemmd
