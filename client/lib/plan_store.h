#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "client/lib/launch_reporter.h"

namespace gemmd::client {

// A client's plans: fetched once, then kept. Thread-safe.
class PlanStore {
 public:
  explicit PlanStore(Link& link) : link_(link), reporter_(link) {}

  // The best plan for a checked problem, leaving out those that have refused the call.
  LocalPlan plan(const Problem& problem, bool constant_b, const CallOptions& options,
                 const std::vector<std::string>& refused = {});

  void clear();
  void report_launches() { reporter_.flush(); }

 private:
  // The last part counts the better plans that were passed over.
  using Key = std::tuple<Problem, bool, size_t>;

  LocalPlan fetch(v1::GetPlanRequest request, const CallOptions& options);

  Link& link_;
  std::map<Key, LocalPlan> plans_;
  // A captured graph may still run the kernels of a plan that clear() has replaced.
  std::map<std::string, LocalPlan> loaded_;
  LaunchReporter reporter_;
};

}  // namespace gemmd::client
