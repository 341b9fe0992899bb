#pragma once

#include <map>
#include <mutex>
#include <string>

#include "gemmd/gemm.h"
#include "kernels/cuda/driver.h"

namespace gemmd::cuda {

// How one kernel is launched.
struct Launch {
  CUfunction function = nullptr;
  int64_t blocks = 1;
  int64_t block_rows = 1;  // The grid's second dimension.
  int threads = 0;
  int shared_memory_bytes = 0;
  int cluster_blocks = 1;
  bool overlaps = false;  // Whether the kernel itself waits for the previous one on the stream.
};

// A device's primary context and the code loaded into it. Both last until the process ends, since a
// captured graph may outlive the plan that it came from. Thread-safe.
class Context {
 public:
  static Context& of(int ordinal);

  // Makes the context current on this thread while it lives. The methods below need one.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    bool pushed_;
  };

  // Lets this thread load code while a stream is being captured.
  class BesideCapture {
   public:
    BesideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
    ~BesideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
    BesideCapture(const BesideCapture&) = delete;
    BesideCapture& operator=(const BesideCapture&) = delete;

   private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  int ordinal() const { return ordinal_; }
  const std::string& arch() const { return arch_; }

  CUfunction function(const std::string& code, const char* name, bool uses_shared_memory = false);

  // How many of the launch's clusters the device runs at once.
  static int resident_clusters(const Launch& launch);

  template <class... Arguments>
  void launch(const Launch& launch, Stream stream, const Arguments&... arguments) const {
    const void* addresses[] = {&arguments...};
    launch_with(launch, stream, const_cast<void**>(addresses));
  }

 private:
  explicit Context(int ordinal);
  void launch_with(const Launch& launch, Stream stream, void** arguments) const;

  int ordinal_;
  std::string arch_;
  int shared_memory_bytes_;
  bool overlaps_launches_;
  CUcontext context_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, CUmodule> modules_;  // By their code.
};

}  // namespace gemmd::cuda
