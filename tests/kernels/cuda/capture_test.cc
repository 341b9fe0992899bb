// What the launcher does to a graph for speed, which no result shows.

#include "kernels/cuda/runtime/capture.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/cuda/hopper/launch.h"
#include "kernels/devices.h"

namespace gemmd::cuda {
namespace {

template <class Parameter>
Parameter parameter_of(CUgraphNode kernel, int index) {
  CUDA_KERNEL_NODE_PARAMS launch = {};
  check(driver().cuGraphKernelNodeGetParams(kernel, &launch), "read a captured launch");
  return *static_cast<const Parameter*>(launch.kernelParams[index]);
}

device::NextWeights next_weights_of(CUgraphNode kernel) {
  return parameter_of<device::NextWeights>(kernel, 6);
}

bool keeps_early_reads(CUgraphNode kernel) {
  return parameter_of<device::LaunchSettings>(kernel, 1).pipeline.constant_b != 0;
}

TEST(CaptureOnGpu, AKernelStartsEarlyButAfterAnothersOnlyPrefetches) {
  const std::string device = visible_devices().front();
  if (device == "cpu") {
    GTEST_SKIP() << "there is no GPU";
  }
  const std::unique_ptr<Backend> backend = open_backend(device);
  if (!backend->catalog().fingerprint("hopper") || driver().capture_info == nullptr) {
    GTEST_SKIP() << "it needs sm_90 and a driver of 12.3 or later";
  }
  constexpr int64_t kSide = 512;
  constexpr int64_t kMatrixBytes = 2 * kSide * kSide;
  const auto memory = backend->allocate(5 * kMatrixBytes);
  const auto matrix = [&](int index) { return memory->data() + index * kMatrixBytes; };
  const auto call = [&](int weights) {
    return checked(Gemm{.problem = {1, kSide, kSide},
                        .a = {matrix(3)},
                        .b = {matrix(weights)},
                        .out = {matrix(4)},
                        .constant_b = true});
  };
  const std::vector<Config> defaults = backend->catalog().defaults(call(0).problem);
  const auto config = std::ranges::find(defaults, "hopper", &Config::family);
  ASSERT_NE(config, defaults.end());
  const auto executable = backend->launcher().load(backend->build(call(0).problem, *config));
  const auto other_kernel = [&] { backend->fill_normal(matrix(3), DType::kBF16, kSide, 1); };
  other_kernel();

  const Context& context = Context::of(backend->catalog().device().ordinal);
  const Context::Scope scope(context);
  const auto stream = static_cast<CUstream>(backend->stream());
  const auto last_point = [&] { return capture_point(stream).value_or(CapturePoint{}); };
  const auto captured = [&](int weights) {
    executable->launch(call(weights), {}, stream);
    return last_point().node;
  };
  const auto follow = [&](CUgraphNode node, unsigned how) {
    check(driver().update_capture(stream, &node, nullptr, 1, how), "branch a graph");
  };
  const auto graph = context.capture(stream, [&] {
    CUgraphNode first = captured(0);
    CUgraphNode second = captured(1);
    other_kernel();
    CUgraphNode third = captured(2);
    EXPECT_TRUE(starts_early(second));
    EXPECT_TRUE(keeps_early_reads(second));
    EXPECT_TRUE(starts_early(third));
    EXPECT_FALSE(keeps_early_reads(third));
    EXPECT_EQ(next_weights_of(first).pieces, 0);
    EXPECT_EQ(static_cast<const void*>(next_weights_of(second).data), matrix(2));
    EXPECT_EQ(next_weights_of(second).pieces * device::kNextWeightsPieceBytes, kMatrixBytes);
    EXPECT_EQ(next_weights_of(third).pieces, 0);

    context.fill(matrix(3), 0, kMatrixBytes, stream);
    EXPECT_FALSE(starts_early(captured(0)));  // A fill is no kernel.

    other_kernel();
    EXPECT_TRUE(ForcedStart(stream, last_point()).applies());
    other_kernel();
    EXPECT_FALSE(starts_early(last_point().node));  // An unused start is taken back.

    CUgraphNode branch = last_point().node;
    follow(third, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    other_kernel();
    EXPECT_FALSE(starts_early(captured(0)));
    follow(branch, CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
    other_kernel();
    EXPECT_TRUE(starts_early(captured(0)));  // The branches have been joined.
  });
  EXPECT_GT(graph->time_us(), 0);
}

}  // namespace
}  // namespace gemmd::cuda
