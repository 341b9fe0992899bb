#include "server/daemon/first_use.h"

#include <algorithm>

#include "kernels/core/fail.h"
#include "kernels/core/support.h"
#include "kernels/core/token_ladder.h"
#include "server/daemon/device.h"

namespace gemmd::server {
namespace {

constexpr size_t kMostRememberedPasses = 1 << 16;

// The swapped portable kernel and the narrow formats have code of their own for other chips.
bool has_run_on_hardware(const DeviceInfo& device, const Problem& problem,
                         const std::string& config) {
  static const Support on_any_cuda = {kPlainProducts, kFp8Types, kScaleModes, kFusedEpilogues,
                                      kResiduals,     kGates,    kSiblings,   kGroupings};
  if (device.kind != DeviceKind::kCuda) {
    return device.kind == DeviceKind::kCpu;
  }
  return device.arch == "sm_90" ||
         (!on_any_cuda.refusal("", problem) && config.find("warps_k=") == config.npos);
}

// For a problem that is empty, or too large to verify in the memory that is free.
Problem shrunk(Problem problem) {
  for (int64_t* size : {&problem.m, &problem.k}) {
    *size = std::clamp<int64_t>(*size, 16, 512);
  }
  if (problem.n2 == 0) {  // A config may suit only these siblings' widths.
    problem.n = std::clamp<int64_t>(problem.n, 16, 512);
  }
  problem.batch = std::clamp<int64_t>(problem.batch, 1, 2);
  return checked(problem);
}

}  // namespace

std::optional<std::string> FirstUse::failure(const Problem& problem, const std::string& config,
                                             const Watch& watch) {
  if (has_run_on_hardware(device_.info(), problem, config)) {
    return std::nullopt;
  }
  const Problem alike = with_tokens(problem, rounded_tokens(problem.tokens()));
  if (const std::lock_guard lock(mutex_); passed_.contains({alike, config})) {
    return std::nullopt;
  }
  CandidateResult check = device_.verify(problem, parse_config(config), watch);
  if (check.verdict == Verdict::kSkipped) {
    check = device_.verify(shrunk(problem), parse_config(config), watch);
  }
  if (bars(check.verdict)) {
    device_.cache().record_checks(device_.catalog(), problem, {check});
  }
  if (check.verdict != Verdict::kTimed) {
    return fmt::format("it did not pass verification ({}: {})", name_of(check.verdict),
                       check.reason);
  }
  const std::lock_guard lock(mutex_);
  if (passed_.size() >= kMostRememberedPasses) {
    passed_.clear();
  }
  passed_.emplace(alike, config);
  return std::nullopt;
}

}  // namespace gemmd::server
