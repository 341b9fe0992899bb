#pragma once

#include <atomic>
#include <memory>

#include "gemmd/local_plan.h"
#include "kernels/launcher.h"

namespace gemmd {

namespace client {

// The launches of one plan that the daemon has not been told of.
struct LaunchTally {
  Problem problem;
  Match match = Match::kDefault;
  std::atomic<uint64_t> count = 0;
};

}  // namespace client

class LocalPlan::Impl {
 public:
  Impl(std::shared_ptr<Launcher> device, Plan loaded, Match match);

  std::shared_ptr<Launcher> launcher;
  Plan plan;
  std::unique_ptr<Executable> executable;
  std::shared_ptr<client::LaunchTally> tally = std::make_shared<client::LaunchTally>();
};

}  // namespace gemmd
