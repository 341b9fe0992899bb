#include "server/gemm_list.h"

#include <set>

#include "proto/convert.h"

namespace gemmd::server {
namespace {

constexpr int kMaxListLength = 65536;

}  // namespace

GemmList::GemmList(const v1::RunRequest& request, const Device& device, Holdings& holdings)
    : device_(device), holdings_(holdings) {
  if (request.gemms_size() > kMaxListLength) {
    fail(ErrorCode::kResourceExhausted, "the list has {} GEMMs, but one call takes at most {}",
         request.gemms_size(), kMaxListLength);
  }
  gemms_.reserve(request.gemms_size());
  for_each_in_list(request.gemms_size(),
                   [&](size_t index) { add(request.gemms(static_cast<int>(index))); });
}

void GemmList::add(const v1::Gemm& wire) {
  ListedGemm listed = {from_wire(wire)};
  std::array<uint64_t, kRoles.size()> sizes = {};
  for (const Role role : kRoles) {
    const v1::Operand* given = operand_of(wire, role);
    if (given == nullptr) {
      continue;
    }
    const uint64_t size_bytes = buffer(given->buffer(), role).size_bytes();
    if (given->offset_bytes() > size_bytes) {
      reject("operand {} starts at offset {}, but its buffer has {} bytes", name_of(role),
             given->offset_bytes(), size_bytes);
    }
    listed.gemm[role] = from_wire(*given);
    listed.gemm[role].data = reinterpret_cast<void*>(kBufferOrigin + given->offset_bytes());
    listed.buffers[static_cast<size_t>(role)] = given->buffer();
    sizes[static_cast<size_t>(role)] = size_bytes;
  }
  listed.gemm = checked(listed.gemm);
  for (const Role role : kRoles) {
    if (listed.buffer(role) == 0) {
      continue;
    }
    const uint64_t size_bytes = sizes[static_cast<size_t>(role)];
    const uint64_t needed_bytes = span_bytes(listed.gemm, role);
    if (needed_bytes > size_bytes - listed.offset_bytes(role)) {
      reject("operand {} needs {} bytes at offset {}, but its buffer has {}", name_of(role),
             needed_bytes, listed.offset_bytes(role), size_bytes);
    }
  }
  const Gemm& gemm = listed.gemm;
  const auto [entry, is_new] =
      group_indices_.try_emplace({gemm.problem, gemm.constant_b}, groups_.size());
  if (is_new) {
    groups_.push_back({gemm.problem, gemm.constant_b});
  }
  listed.kernel = entry->second;
  ++groups_[listed.kernel].count;
  gemms_.push_back(listed);
}

const Buffer& GemmList::buffer(uint64_t id, Role role) {
  std::shared_ptr<Buffer>& held = buffers_[id];
  if (!held) {
    held = holdings_.find(id);
    if (held->device() != nullptr && held->device() != &device_) {
      reject("operand {} is in the memory of {}, but the call is for {}", name_of(role),
             to_string(held->device()->info()), to_string(device_.info()));
    }
  }
  return *held;
}

void GemmList::open_buffers_in(const std::shared_ptr<WorkerProcess>& worker) const {
  for (const auto& [id, buffer] : buffers_) {
    buffer->open_in(worker);
  }
}

// It is, unless something is written that it or an earlier GEMM has read.
bool GemmList::is_repeatable() const {
  std::map<std::string, std::set<std::pair<uint64_t, uint64_t>>> read;
  for (const ListedGemm& listed : gemms_) {
    if (listed.gemm.problem.accumulate) {
      return false;
    }
    for (const bool writing : {false, true}) {
      for (const Role role : kRoles) {
        if (listed.buffer(role) == 0 || is_output(role) != writing) {
          continue;
        }
        auto& ranges = read[buffers_.at(listed.buffer(role))->identity()];
        const uint64_t start = listed.offset_bytes(role);
        const uint64_t end = start + span_bytes(listed.gemm, role);
        const auto overlaps = [&](auto range) { return range.first < end && start < range.second; };
        if (!writing) {
          ranges.emplace(start, end);
        } else if (std::ranges::any_of(ranges, overlaps)) {
          return false;
        }
      }
    }
  }
  return true;
}

}  // namespace gemmd::server
