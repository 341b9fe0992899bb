#include <chrono>

#include "kernels/cuda/catalog.h"
#include "kernels/cuda/checks.h"
#include "kernels/cuda/hardware.h"
#include "kernels/cuda/launcher.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/replay.h"
#include "kernels/platform.h"

namespace gemmd {
namespace cuda {
namespace {

class GpuBackend : public Backend {
 public:
  GpuBackend(int ordinal, const std::filesystem::path& code_cache)
      : catalog_(describe_gpu(ordinal)),
        code_(catalog_.device().arch, code_cache),
        context_(Context::of(ordinal)),
        launcher_(open_gpu_launcher(ordinal)) {
    const Context::Scope scope(context_);
    check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "make a stream");
  }

  GpuBackend(const GpuBackend&) = delete;
  GpuBackend& operator=(const GpuBackend&) = delete;
  ~GpuBackend() override { driver().cuStreamDestroy(stream_); }

  const Catalog& catalog() const override { return catalog_; }
  Launcher& launcher() override { return *launcher_; }
  Stream stream() override { return stream_; }

  std::vector<Candidate> candidates(const Problem& problem) override {
    const Context::Scope scope(context_);
    return catalog_.candidates(problem);
  }

  Plan build(const Problem& problem, const Config& config) override {
    const Context::Scope scope(context_);
    return catalog_.build(problem, config, code_);
  }

  std::unique_ptr<Memory> allocate(uint64_t size_bytes) override {
    const Context::Scope scope(context_);
    return allocate_on(context_, size_bytes);
  }

  uint64_t free_bytes() override {
    const Context::Scope scope(context_);
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "measure the GPU's free memory");
    return free;
  }

  std::unique_ptr<Memory> map_host(void* mapping, uint64_t size_bytes) override {
    const Context::Scope scope(context_);
    return map_host_on(context_, mapping, size_bytes);
  }

  std::unique_ptr<Memory> open_shared(const std::string& handle) override {
    const Context::Scope scope(context_);
    return open_shared_on(context_, handle);
  }

  void copy(void* to, const void* from, uint64_t size_bytes) override {
    const Context::Scope scope(context_);
    if (size_bytes > 0) {
      check(driver().cuMemcpyAsync(device_address(to), device_address(from), size_bytes, stream_),
            "copy memory");
    }
    launcher_->synchronize(stream_);
  }

  void fill(void* to, uint8_t byte, uint64_t size_bytes) override {
    const Context::Scope scope(context_);
    if (size_bytes > 0) {
      check(driver().cuMemsetD8Async(device_address(to), byte, size_bytes, stream_), "fill memory");
    }
  }

  void fill_normal(void* to, DType dtype, uint64_t count, uint64_t seed) override {
    const Context::Scope scope(context_);
    checks().fill_normal(to, dtype, count, seed);
  }

  uint64_t count_other_bytes(const void* first, uint8_t byte, uint64_t rows, uint64_t row_bytes,
                             uint64_t pitch_bytes) override {
    const Context::Scope scope(context_);
    return checks().count_other_bytes(first, byte, rows, row_bytes, pitch_bytes);
  }

  std::unique_ptr<Reference> reference(const Gemm& gemm) override {
    const Context::Scope scope(context_);
    return checks().reference(gemm);
  }

  uint64_t reference_bytes(const Problem& problem) const override {
    return Checks::reference_bytes(problem);
  }

  std::unique_ptr<Replay> record(const Executable& executable, std::span<const Gemm> gemms,
                                 Workspace workspace) override {
    const Context::Scope scope(context_);
    return capture_replay(context_, stream_, [&] {
      for (const Gemm& gemm : gemms) {
        executable.launch(gemm, workspace, stream_);
      }
    });
  }

  // Processes take turns on a GPU, so beside another's work even a tiny kernel waits for a time
  // slice, of a millisecond or so. Alone it is back in tens of microseconds.
  bool is_contended() override {
    constexpr int kTrials = 5;
    constexpr std::chrono::microseconds kSlow(300);
    int slow_trials = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      const Context::Scope scope(context_);
      checks().ping();
      slow_trials += std::chrono::steady_clock::now() - start > kSlow;
    }
    return 2 * slow_trials > kTrials;
  }

 private:
  // A worker that only serves GEMMs never compiles these.
  const Checks& checks() {
    if (!checks_) {
      checks_.emplace(context_, code_.get(KernelSource("checks.cu")).code, stream_);
    }
    return *checks_;
  }

  GpuCatalog catalog_;
  CodeCache code_;
  Context& context_;
  std::unique_ptr<Launcher> launcher_;
  CUstream stream_ = nullptr;
  std::optional<Checks> checks_;
};

}  // namespace
}  // namespace cuda

Platform cuda_platform() {
  return {.kind = DeviceKind::kCuda,
          .uuids = cuda::gpu_uuids,
          .open_catalog = [](int ordinal) -> std::unique_ptr<Catalog> {
            return std::make_unique<cuda::GpuCatalog>(cuda::describe_gpu(ordinal));
          },
          .open_launcher = cuda::open_gpu_launcher,
          .open_backend = [](int ordinal,
                             const std::filesystem::path& code_cache) -> std::unique_ptr<Backend> {
            return std::make_unique<cuda::GpuBackend>(ordinal, code_cache);
          }};
}

}  // namespace gemmd
