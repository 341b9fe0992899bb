#pragma once

#include "tuner/hooks.h"

namespace gemmd {

// One call of the tuner as its caller sees it: the hooks, and the time that it has left.
class Session {
 public:
  // The hooks must outlive it. The budget may be infinite.
  Session(const TuneHooks& hooks, double budget_s);

  double budget_s() const { return budget_s_; }
  double elapsed_s() const { return now_s() - start_s_; }
  double left_s() const { return budget_s_ - elapsed_s(); }

  // Takes the time since elapsed_s() was `mark_s` off the clock.
  void rewind_to(double mark_s) { start_s_ = now_s() - mark_s; }

  void announce(const Config* config);
  void throw_if_cancelled();

  // Reports progress and lends the device out, off the clock. Throws kCancelled.
  void pause(const TuneProgress& progress);

 private:
  double now_s() const;

  const TuneHooks& hooks_;
  double budget_s_;
  double start_s_;
  bool is_running_ = false;
};

}  // namespace gemmd
