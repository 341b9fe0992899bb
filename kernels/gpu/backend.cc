#include "kernels/gpu/backend.h"

#include <chrono>

#include "kernels/gpu/checks.h"

namespace gemmd::gpu {
namespace {

class GpuBackend : public Backend {
 public:
  GpuBackend(std::unique_ptr<GpuCatalog> catalog, Runtime& runtime,
             std::unique_ptr<Launcher> launcher, const Compiler& compiler,
             const std::filesystem::path& code_cache)
      : catalog_(std::move(catalog)),
        code_(compiler, catalog_->device().arch, code_cache),
        runtime_(runtime),
        launcher_(std::move(launcher)) {
    const Runtime::Scope scope(runtime_);
    stream_ = runtime_.create_stream();
  }

  GpuBackend(const GpuBackend&) = delete;
  GpuBackend& operator=(const GpuBackend&) = delete;
  ~GpuBackend() override { runtime_.destroy_stream(stream_); }

  const Catalog& catalog() const override { return *catalog_; }
  Launcher& launcher() override { return *launcher_; }
  Stream stream() override { return stream_; }

  std::vector<Candidate> candidates(const Problem& problem) override {
    const Runtime::Scope scope(runtime_);
    return catalog_->candidates(problem);
  }

  Plan build(const Problem& problem, const Config& config) override {
    const Runtime::Scope scope(runtime_);
    return catalog_->build(problem, config, code_);
  }

  std::unique_ptr<Memory> allocate(uint64_t size_bytes) override {
    const Runtime::Scope scope(runtime_);
    return runtime_.allocate(size_bytes);
  }

  uint64_t free_bytes() override {
    const Runtime::Scope scope(runtime_);
    return runtime_.free_bytes();
  }

  std::unique_ptr<Memory> map_host(void* mapping, uint64_t size_bytes) override {
    const Runtime::Scope scope(runtime_);
    return runtime_.map_host(mapping, size_bytes);
  }

  std::unique_ptr<Memory> open_shared(const std::string& handle) override {
    const Runtime::Scope scope(runtime_);
    return runtime_.open_shared(handle);
  }

  void copy(void* to, const void* from, uint64_t size_bytes) override {
    const Runtime::Scope scope(runtime_);
    runtime_.copy(to, from, size_bytes, stream_);
    launcher_->synchronize(stream_);
  }

  void fill(void* to, uint8_t byte, uint64_t size_bytes) override {
    const Runtime::Scope scope(runtime_);
    runtime_.fill(to, byte, size_bytes, stream_);
  }

  void fill_normal(void* to, DType dtype, uint64_t count, uint64_t seed) override {
    const Runtime::Scope scope(runtime_);
    checks().fill_normal(to, dtype, count, seed);
  }

  uint64_t count_other_bytes(const void* first, uint8_t byte, uint64_t rows, uint64_t row_bytes,
                             uint64_t pitch_bytes) override {
    const Runtime::Scope scope(runtime_);
    return checks().count_other_bytes(first, byte, rows, row_bytes, pitch_bytes);
  }

  std::unique_ptr<Reference> reference(const Gemm& gemm) override {
    const Runtime::Scope scope(runtime_);
    return checks().reference(gemm);
  }

  uint64_t reference_bytes(const Problem& problem) const override {
    return Checks::reference_bytes(problem);
  }

  std::unique_ptr<Replay> record(const Executable& executable, std::span<const Gemm> gemms,
                                 Workspace workspace) override {
    const Runtime::Scope scope(runtime_);
    return runtime_.capture(stream_, [&] {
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
      const Runtime::Scope scope(runtime_);
      checks().ping();
      slow_trials += std::chrono::steady_clock::now() - start > kSlow;
    }
    return 2 * slow_trials > kTrials;
  }

 private:
  // A worker that only serves GEMMs never compiles these.
  const Checks& checks() {
    if (!checks_) {
      checks_.emplace(runtime_, code_.get(KernelSource("checks.cu")).code, stream_);
    }
    return *checks_;
  }

  std::unique_ptr<GpuCatalog> catalog_;
  CodeCache code_;
  Runtime& runtime_;
  std::unique_ptr<Launcher> launcher_;
  Stream stream_ = nullptr;
  std::optional<Checks> checks_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<GpuCatalog> catalog, Runtime& runtime,
                                      std::unique_ptr<Launcher> launcher, const Compiler& compiler,
                                      const std::filesystem::path& code_cache) {
  return std::make_unique<GpuBackend>(std::move(catalog), runtime, std::move(launcher), compiler,
                                      code_cache);
}

}  // namespace gemmd::gpu
