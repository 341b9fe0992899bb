#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "gemmd/error.h"
#include "gemmd/problem.h"
#include "gemmd/result.h"

namespace gemmd {

// A list of problems to tune or to time, in order.
struct TuneRequest {
  std::vector<Problem> problems;
  TuneOptions options = {};
  bool force = false;            // Tune again what is cached. A pinned config stays.
  double total_budget_s = 0;     // For the whole list; 0 is no limit.
  bool with_candidates = false;  // Fill Tuning::candidates in each result.
};

// News of one problem of a TuneRequest. The last event for each has a result or an error, and an
// error ends only that problem. What the total budget leaves untuned has a result with a note.
struct TuneEvent {
  size_t index = 0;        // In TuneRequest::problems.
  std::string stage = {};  // For people, while it is under way.
  int steps_done = 0;      // Within that stage.
  int steps_total = 0;     // 0 if it is not known.
  std::optional<Result> result = std::nullopt;
  std::optional<Error> error = std::nullopt;
};

}  // namespace gemmd
