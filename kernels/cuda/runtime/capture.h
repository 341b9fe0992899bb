#pragma once

#include <cuda.h>

#include <optional>

namespace gemmd::cuda {

// How far the capture of a stream into a graph has come.
struct CapturePoint {
  cuuint64_t capture = 0;      // No two captures in a process have the same.
  CUgraphNode node = nullptr;  // What the next node will follow; null unless that is just one.
  CUgraph graph = nullptr;

  bool operator==(const CapturePoint&) const = default;
};

// Nothing unless the stream is being captured, and the driver can tell.
std::optional<CapturePoint> capture_point(CUstream stream);

// Whether a node may start before the one that it follows has ended.
bool starts_early(CUgraphNode node);

// Call this after capturing a kernel of ours that lets the next one start early.
void note_own_kernel(CUstream stream);

// Whether the kernel just captured says when the next may start, which PyTorch's own never do.
// Another library's kernel that itself starts early is taken to say so.
bool lets_next_start(const CapturePoint& point);

// While one of these lives, the next kernel captured will start as soon as every block of the one
// before it has begun, whatever that one says. It must itself wait for the other's end, as after
// any early start. The context must be current.
class ForcedStart {
 public:
  ForcedStart(CUstream stream, const CapturePoint& point);
  ForcedStart(const ForcedStart&) = delete;
  ForcedStart& operator=(const ForcedStart&) = delete;
  ~ForcedStart();

  // False, and nothing has changed, unless `point` is after one kernel of this context, and the
  // graph has no other open branch. Waiting blocks would take that branch's room, and two branches
  // of collectives could then each keep the other's peer from starting.
  bool applies() const { return applies_; }

 private:
  CUstream stream_;
  CapturePoint point_;
  bool applies_;
};

}  // namespace gemmd::cuda
