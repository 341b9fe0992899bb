#pragma once

#include <map>
#include <memory>
#include <vector>

#include "gemmd/v1/gemmd.pb.h"
#include "server/attachments.h"

namespace gemmd::server {

// The GEMMs of one request, each checked and within its buffers, which are kept alive meanwhile.
class GemmList {
 public:
  // The GEMMs that share a kernel.
  struct Group {
    Problem problem;
    bool constant_b = false;
    uint64_t count = 0;
  };

  // Throws an Error that names the first thing that is wrong.
  GemmList(const v1::RunRequest& request, const Device& device, Holdings& holdings);

  const std::vector<ListedGemm>& gemms() const { return gemms_; }
  const std::vector<Group>& groups() const { return groups_; }

  void open_buffers_in(const std::shared_ptr<WorkerProcess>& worker) const;

  // Whether running it again after any part of it gives the same results.
  bool is_repeatable() const;

 private:
  void add(const v1::Gemm& wire);
  const Buffer& buffer(uint64_t id, Role role);

  const Device& device_;
  Holdings& holdings_;
  std::vector<ListedGemm> gemms_;
  std::vector<Group> groups_;
  std::map<std::pair<Problem, bool>, size_t> group_indices_;
  std::map<uint64_t, std::shared_ptr<Buffer>> buffers_;
};

}  // namespace gemmd::server
