#include "kernels/hip/context.h"

namespace gemmd::hip {
namespace {

Owned make_event() {
  void* event = nullptr;
  check(api().hipEventCreate(&event), "make an event");
  return {event, api().hipEventDestroy};
}

class HipReplay : public Replay {
 public:
  HipReplay(const Context& context, Stream stream, const std::function<void()>& queue)
      : context_(context), stream_(stream) {
    check(api().hipStreamBeginCapture(stream, kStreamCaptureModeRelaxed), "capture a graph");
    try {
      queue();
    } catch (...) {
      end_capture();
      throw;
    }
    check(end_capture(), "capture a graph");
    void* ready = nullptr;
    check(api().hipGraphInstantiate(&ready, graph_.get(), nullptr, nullptr, 0), "prepare a graph");
    ready_.reset(ready);
  }

  double time_us() override {
    const Context::Scope scope(context_);
    check(api().hipEventRecord(start_.get(), stream_), "start a timer");
    check(api().hipGraphLaunch(ready_.get(), stream_), "replay a graph");
    check(api().hipEventRecord(end_.get(), stream_), "stop a timer");
    check(api().hipEventSynchronize(end_.get()), "finish a graph");
    float time_ms = 0;
    check(api().hipEventElapsedTime(&time_ms, start_.get(), end_.get()), "read a timer");
    return 1e3 * time_ms;
  }

 private:
  Status end_capture() {
    void* graph = nullptr;
    const Status status = api().hipStreamEndCapture(stream_, &graph);
    graph_.reset(graph);
    return status;
  }

  const Context& context_;
  Stream stream_;
  Owned graph_ = {nullptr, api().hipGraphDestroy};
  Owned ready_ = {nullptr, api().hipGraphExecDestroy};
  Owned start_ = make_event();
  Owned end_ = make_event();
};

}  // namespace

std::unique_ptr<Replay> Context::capture(Stream stream, const std::function<void()>& queue) const {
  return std::make_unique<HipReplay>(*this, stream, queue);
}

}  // namespace gemmd::hip
