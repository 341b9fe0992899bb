#pragma once

#include <map>
#include <memory>
#include <vector>

#include "gemmd/v1/gemmd.pb.h"
#include "server/attachments.h"
#include "server/pattern.h"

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

  // In a list that is written out, each GEMM is its own pattern.
  const std::vector<Pattern>& patterns() const { return patterns_; }
  const std::vector<Group>& groups() const { return groups_; }

  // Writes all but the serial and the kernels.
  void write_to(worker::Run& run) const;

  void open_buffers_in(const std::shared_ptr<WorkerProcess>& worker) const;

  // Whether running it again after any part of it gives the same results.
  bool is_repeatable() const;

 private:
  void read_written_out(const google::protobuf::RepeatedPtrField<v1::Gemm>& gemms);
  void read_packed(const v1::PackedList& packed);
  Pattern read_pattern(const v1::Gemm& wire);
  void admit(ListEntry entry);
  const Buffer& buffer(uint64_t id, Role role);

  const Device& device_;
  Holdings& holdings_;
  std::vector<Pattern> patterns_;
  std::vector<uint64_t> entries_;
  std::vector<Group> groups_;
  std::map<std::pair<Problem, bool>, size_t> group_indices_;
  std::map<uint64_t, std::shared_ptr<Buffer>> buffers_;
};

}  // namespace gemmd::server
