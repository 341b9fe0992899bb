#include "client/lib/loaded_plan.h"
#include "kernels/devices.h"
#include "kernels/digest.h"
#include "proto/convert.h"

namespace gemmd {
namespace {

// A serialised plan is this line, then a GetPlanResponse.
std::string plan_heading(std::string_view body) {
  return fmt::format("gemmd plan {}\n", digest(body));
}

}  // namespace

LocalPlan::Impl::Impl(std::shared_ptr<Launcher> device, Plan loaded, Match match)
    : launcher(std::move(device)), plan(std::move(loaded)) {
  plan.problem = checked(plan.problem);
  executable = launcher->load(plan);
  tally->problem = plan.problem;
  tally->match = match;
}

const Problem& LocalPlan::problem() const { return impl_->plan.problem; }

const Config& LocalPlan::config() const { return impl_->plan.config; }

Match LocalPlan::match() const { return impl_->tally->match; }

size_t LocalPlan::workspace_bytes() const { return impl_->executable->workspace_bytes(problem()); }

size_t LocalPlan::workspace_bytes(const Problem& problem) const {
  return impl_->executable->workspace_bytes(checked(problem));
}

std::optional<std::string> LocalPlan::refusal(const Gemm& gemm) const {
  try {
    return impl_->executable->refusal(checked(gemm));
  } catch (const Error& error) {
    return error.what();
  }
}

void LocalPlan::launch(const Gemm& gemm, Workspace workspace, Stream stream) const {
  impl_->executable->launch(checked(gemm), workspace, stream);
  impl_->tally->count.fetch_add(1, std::memory_order_relaxed);
}

std::string LocalPlan::serialize() const {
  v1::GetPlanResponse wire;
  to_wire(impl_->plan, *wire.mutable_plan());
  wire.set_match(enum_to_wire<v1::Match>(match()));
  const std::string body = wire.SerializeAsString();
  return plan_heading(body) + body;
}

LocalPlan load_plan(const std::string& bytes, const std::string& device) {
  const std::string body = bytes.substr(bytes.find('\n') + 1);
  v1::GetPlanResponse wire;
  if (!bytes.starts_with(plan_heading(body)) || !wire.ParseFromString(body)) {
    reject("these {} bytes are not a serialised plan, or it is damaged", bytes.size());
  }
  return LocalPlan(
      std::make_shared<LocalPlan::Impl>(open_launcher(device), from_wire(wire.plan()),
                                        enum_from_wire("match", wire.match(), Match::kDefault)));
}

}  // namespace gemmd
