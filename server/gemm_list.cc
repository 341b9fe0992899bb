#include "server/gemm_list.h"

#include "kernels/fail.h"

namespace gemmd::server {

GemmList::GemmList(const v1::RunRequest& request, const Device& device, Holdings& holdings)
    : device_(device),
      holdings_(holdings),
      checked_(request, [this](uint64_t id, Role role) { return hold(id, role); }) {}

BufferFacts GemmList::hold(uint64_t id, Role role) {
  std::shared_ptr<Buffer>& held = buffers_[id];
  if (!held) {
    held = holdings_.find(id);
    if (held->device() != nullptr && held->device() != &device_) {
      reject("operand {} is in the memory of {}, but the call is for {}", name_of(role),
             to_string(held->device()->info()), to_string(device_.info()));
    }
  }
  return {held->size_bytes(), held->identity()};
}

void GemmList::write_to(worker::Run& run) const {
  run.set_client(holdings_.id());
  run.set_patterns(patterns().data(), patterns().size() * sizeof(Pattern));
  run.mutable_entries()->Assign(checked_.entries().begin(), checked_.entries().end());
}

void GemmList::open_buffers_in(const std::shared_ptr<WorkerProcess>& worker) const {
  for (const auto& [id, buffer] : buffers_) {
    buffer->open_in(worker);
  }
}

}  // namespace gemmd::server
