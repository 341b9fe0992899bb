#include "kernels/cuda/catalog.h"

#include <algorithm>

#include "kernels/cuda/cublaslt_call.h"
#include "kernels/fail.h"
#include "kernels/rounding.h"

namespace gemmd::cuda {
namespace {

template <class GetVersion>
std::string version_or_reason(GetVersion get_version) {
  try {
    return get_version();
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

GpuCatalog::GpuCatalog(DeviceInfo device) : device_(std::move(device)) {
  device_.libraries["NVRTC"] = version_or_reason(nvrtc_version);
  device_.libraries["cuBLASLt"] = version_or_reason(cublaslt_version);
  device_.libraries["CUDA driver"] = version_or_reason(
      [] { return fmt::format("{}.{}", driver().version / 1000, driver().version % 1000 / 10); });
  for (const auto make : {hopper_family, cublaslt_family, portable_family}) {
    if (std::unique_ptr<Family> family = make(device_)) {
      fingerprints_[family->name()] = family->fingerprint();
      families_.push_back(std::move(family));
    }
  }
}

std::vector<std::string> GpuCatalog::families() const {
  std::vector<std::string> names;
  names.reserve(families_.size());
  for (const auto& family : families_) {
    names.push_back(family->name());
  }
  return names;
}

std::optional<std::string> GpuCatalog::vendor_family() const {
  return fingerprints_.contains("cublaslt") ? std::optional("cublaslt") : std::nullopt;
}

std::optional<std::string> GpuCatalog::fingerprint(std::string_view family) const {
  const auto found = fingerprints_.find(family);
  return found == fingerprints_.end() ? std::nullopt : std::optional(found->second);
}

const Family& GpuCatalog::checked_family(const Problem& problem, const Config& config) const {
  for (const auto& family : families_) {
    if (family->name() == config.family) {
      family->check(problem, config);
      return *family;
    }
  }
  fail(ErrorCode::kUnsupported, "{} has no kernel family {}", device_.model, config.family);
}

std::optional<std::string> GpuCatalog::refusal(const Problem& problem, const Config& config) const {
  try {
    checked_family(problem, config);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<Config> GpuCatalog::defaults(const Problem& problem) const {
  std::vector<Config> configs;
  for (const auto& family : families_) {
    if (std::optional<Candidate> guess = family->guess(problem)) {
      configs.push_back(std::move(guess->config));
    }
  }
  return configs;
}

std::vector<Candidate> GpuCatalog::candidates(const Problem& problem) const {
  std::vector<Candidate> all;
  for (const auto& family : families_) {
    std::ranges::move(family->candidates(problem), std::back_inserter(all));
  }
  std::ranges::stable_sort(all, {}, &Candidate::estimate_us);
  if (std::ranges::none_of(all, &Candidate::shortlisted)) {
    all.front().shortlisted = true;
  }
  return all;
}

Plan GpuCatalog::build(const Problem& problem, const Config& config, CodeCache& code) const {
  Plan plan = {.arch = device_.arch, .problem = problem, .config = config, .steps = {}};
  for (Recipe& recipe : checked_family(problem, config).recipes(problem, config)) {
    if (recipe.source) {
      const Compiled& compiled = code.get(*recipe.source);
      if (const auto flaw = flaw_in(compiled.report); flaw && !recipe.may_spill) {
        fail(ErrorCode::kUnsupported, "{}", *flaw);
      }
      recipe.step.code = compiled.code;
    }
    plan.workspace_bytes +=
        round_up(static_cast<int64_t>(recipe.workspace_bytes), kWorkspaceAlignmentBytes);
    plan.steps.push_back(std::move(recipe.step));
  }
  return plan;
}

}  // namespace gemmd::cuda
