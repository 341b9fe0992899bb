#pragma once

#include <memory>
#include <vector>

#include "kernels/cuda/code_cache.h"
#include "kernels/cuda/family.h"

namespace gemmd::cuda {

class GpuCatalog : public Catalog {
 public:
  // The device need not be present.
  explicit GpuCatalog(DeviceInfo device);

  const DeviceInfo& device() const override { return device_; }
  std::vector<std::string> families() const override;
  std::optional<std::string> vendor_family() const override;
  std::optional<std::string> fingerprint(std::string_view family) const override;
  std::optional<std::string> refusal(const Problem& problem, const Config& config) const override;
  std::vector<Config> defaults(const Problem& problem) const override;

  // These two need a current context for the vendor's family.
  std::vector<Candidate> candidates(const Problem& problem) const;
  Plan build(const Problem& problem, const Config& config, CodeCache& code) const;

 private:
  const Family& checked_family(const Problem& problem, const Config& config) const;

  DeviceInfo device_;
  std::vector<std::unique_ptr<Family>> families_;  // The portable one is last.
  std::map<std::string, std::string, std::less<>> fingerprints_;
};

}  // namespace gemmd::cuda
