#include "client/lib/plan_store.h"

#include <optional>

#include "kernels/digest.h"

namespace gemmd::client {

LocalPlan PlanStore::plan(const Problem& problem, bool constant_b, const CallOptions& options,
                          const std::vector<std::string>& refused) {
  const Key key(problem, constant_b, refused.size());
  {
    const auto lock = lock_state();
    if (const auto found = plans_.find(key); found != plans_.end()) {
      reporter_.keep_running();
      return found->second;
    }
  }
  const bool capturing = link_.launcher()->is_capturing(options.stream);
  auto request = link_.request<v1::GetPlanRequest>();
  to_wire(problem, *request.mutable_problem());
  request.set_on_miss(enum_to_wire<v1::OnMiss>(capturing ? OnMiss::kNever : options.on_miss));
  request.set_constant_b(constant_b);
  request.mutable_refused_configs()->Add(refused.begin(), refused.end());
  const LocalPlan fetched = fetch(std::move(request), options);
  const auto lock = lock_state();
  return plans_.try_emplace(key, fetched).first->second;  // Another thread may have been first.
}

void PlanStore::clear() {
  const auto lock = lock_state();
  plans_.clear();
}

LocalPlan PlanStore::fetch(v1::GetPlanRequest request, const CallOptions& options) {
  std::optional<Error> load_failure;
  while (true) {
    v1::GetPlanResponse reply;
    try {
      reply = link_.channel().call<v1::GetPlanResponse>("GetPlan", request, {.stop = options.stop});
    } catch (const Error& error) {
      throw load_failure && error.code() == ErrorCode::kUnsupported ? Error(*load_failure)
                                                                    : Error(error);
    }
    const std::string name = digest(reply.SerializeAsString());
    if (const auto lock = lock_state(); loaded_.contains(name)) {
      return loaded_.at(name);
    }
    try {
      const auto impl = std::make_shared<LocalPlan::Impl>(
          link_.launcher(), from_wire(reply.plan()),
          enum_from_wire("match", reply.match(), Match::kDefault));
      reporter_.watch(impl->tally);
      const auto lock = lock_state();
      return loaded_.try_emplace(name, impl).first->second;
    } catch (const Error& error) {
      // This process may lack a library that the daemon has.
      if (error.code() != ErrorCode::kUnsupported && error.code() != ErrorCode::kUnavailable) {
        throw;
      }
      load_failure = error;
      request.add_refused_configs(reply.plan().config());
    }
  }
}

}  // namespace gemmd::client
