#pragma once

#include <functional>

#include "gemmd/config.h"

namespace gemmd {

enum class TunePhase { kCompiling, kVerifying, kTiming };

struct TuneProgress {
  TunePhase phase = TunePhase::kCompiling;
  int done = 0;  // Candidates, or rounds while timing.
  int total = 0;
};

// How a caller watches and steers the tuner. Each may be empty, and runs on the calling thread.
struct TuneHooks {
  // Names the config whose kernels run next, so that a crash or a hang can be blamed on it. Null
  // says that no candidate is running. It comes some hundreds of times in a search.
  std::function<void(const Config*)> running = {};
  // Comes at least once a second while waiting for the compiler.
  std::function<void(const TuneProgress&)> progress = {};
  // Asked between candidates. Once it is true, the tuner throws kCancelled.
  std::function<bool()> cancelled = {};
  // The device is idle, and may be used for other work that has ended by the time this returns.
  // That work must not enter the tuner, and its time does not count against the budget.
  std::function<void()> between_rounds = {};
  // A steady clock in seconds, for tests to replace.
  std::function<double()> now_s = {};
};

}  // namespace gemmd
