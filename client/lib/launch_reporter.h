#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "client/lib/link.h"
#include "client/lib/loaded_plan.h"

namespace gemmd::client {

// Sends the plans' launch counts every few seconds from a thread of its own, and once more on
// destruction. It never starts a daemon: counts wait until one is there.
class LaunchReporter {
 public:
  explicit LaunchReporter(Link& link) : link_(link) {}
  ~LaunchReporter();

  void watch(std::shared_ptr<LaunchTally> tally);

  // Starts the thread, unless this process has it. The caller holds lock_state().
  void keep_running();

  // Sends the counts now, and waits for the daemon for a few seconds at most.
  void flush();

 private:
  void report_briefly();
  void report(const std::stop_token& stop);

  Link& link_;
  std::vector<std::shared_ptr<LaunchTally>> tallies_;
  std::unique_ptr<std::jthread> thread_;
  uint64_t thread_fork_depth_ = 0;
};

}  // namespace gemmd::client
