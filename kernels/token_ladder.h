#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace gemmd {

// Token counts that vary share the plans of a ladder: the powers of two up to this one, past which
// the chip is full and the winner no longer changes.
inline constexpr int64_t kTopRungTokens = 16384;

// The rung whose plan serves a call of so many tokens.
constexpr int64_t rung_for(int64_t tokens) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::min(tokens, kTopRungTokens))));
}

}  // namespace gemmd
