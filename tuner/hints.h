#pragma once

#include <limits>
#include <vector>

#include "gemmd/config.h"
#include "gemmd/result.h"

namespace gemmd {

// What the cache knows that a search can use.
struct TuneHints {
  // Winners of the same problem at other token counts, nearest first. They are tried first.
  std::vector<Config> neighbours = {};
  // Configs that were wrong, crashed or hung. They are not run, and go into the result as they are.
  // A wrong vendor default is still timed, as the baseline.
  std::vector<CandidateResult> barred = {};
};

constexpr bool bars(Verdict verdict) {
  return verdict == Verdict::kWrong || verdict == Verdict::kCrashed || verdict == Verdict::kHung;
}

// What a TuneOptions::budget_s of 0 stands for. It does not count time spent waiting for the
// compiler, whereas a budget that the caller gives counts everything.
inline constexpr double kDefaultBudgetS = 5;

inline double budget_s_of(const TuneOptions& options) {
  if (options.budget_s > 0) {
    return options.budget_s;
  }
  return options.exhaustive ? std::numeric_limits<double>::infinity() : kDefaultBudgetS;
}

}  // namespace gemmd
