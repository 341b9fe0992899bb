#include "tests/conformance/trial.h"

#include <fmt/core.h>

#include <cstring>

#include "tests/conformance/layout.h"

namespace gemmd::conformance {
namespace {

constexpr uint8_t kWorkspaceGuard = 0xA5;

class GuardedWorkspace {
 public:
  GuardedWorkspace(Backend& backend, uint64_t size_bytes, uint64_t guard_bytes)
      : backend_(backend),
        size_bytes_(size_bytes),
        guard_bytes_(guard_bytes),
        memory_(backend.allocate(std::max<uint64_t>(size_bytes + 2 * guard_bytes, 1))) {
    backend.fill(memory_->data(), kWorkspaceGuard, memory_->size_bytes());
  }

  Workspace filled_with(uint8_t byte) {
    if (size_bytes_ == 0) {
      return {};
    }
    backend_.fill(memory_->data() + guard_bytes_, byte, size_bytes_);
    return {memory_->data() + guard_bytes_, size_bytes_};
  }

  uint64_t stray_bytes() const {
    return guard_bytes_ == 0 ? 0
                             : backend_.count_other_bytes(memory_->data(), kWorkspaceGuard, 2,
                                                          guard_bytes_, guard_bytes_ + size_bytes_);
  }

 private:
  Backend& backend_;
  uint64_t size_bytes_;
  uint64_t guard_bytes_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace

std::optional<std::string> launch_and_check(Backend& backend, const Executable& executable,
                                            const Sample& sample, DeviceSample& on_device,
                                            const Tampering& tamper) {
  const auto next_call = [&] {
    Gemm call = on_device.call();
    if (tamper) {
      tamper(call);
    }
    return call;
  };
  Gemm call = next_call();
  GuardedWorkspace workspace(backend, executable.workspace_bytes(call.problem),
                             guard_bytes(sample.source()));
  executable.launch(call, workspace.filled_with(0xFF), backend.stream());
  backend.launcher().synchronize(backend.stream());
  Images first = on_device.download();
  if (auto fault = sample.fault_in(first)) {
    return fault;
  }

  call = next_call();
  on_device.upload(sample.images());
  backend.record(executable, {&call, 1}, workspace.filled_with(0x3C))->time_us();
  const Images second = on_device.download();
  for (const Role role : kRoles) {
    const auto& before = first[static_cast<size_t>(role)];
    const auto& after = second[static_cast<size_t>(role)];
    if (!before.empty() && std::memcmp(before.data(), after.data(), before.size()) != 0) {
      return fmt::format("a second run, through record(), gave other bits in {}", name_of(role));
    }
  }
  if (const uint64_t stray = workspace.stray_bytes(); stray > 0) {
    return fmt::format("{} bytes around the workspace were written", stray);
  }
  return std::nullopt;
}

}  // namespace gemmd::conformance
