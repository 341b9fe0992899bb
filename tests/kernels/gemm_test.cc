#include "gemmd/gemm.h"

#include "tests/kernels/throws.h"

namespace gemmd {
namespace {

// checked() never looks at memory.
void* address(uintptr_t offset_bytes = 0) {
  return reinterpret_cast<void*>(0x10000 + offset_bytes);
}

class Call : public testing::Test {
 protected:
  auto checking() const {
    return [gemm = gemm_] { checked(gemm); };
  }

  Gemm gemm_{.problem = {.m = 6, .n = 200, .k = 136},
             .a = {address()},
             .b = {address()},
             .out = {address()}};
  Problem& problem_ = gemm_.problem;
};

TEST_F(Call, DenseDistancesFollowTheLayout) {
  problem_.batch = 2;
  const auto distances = [&](Layout layout) {
    problem_.layout = layout;
    const Gemm g = checked(gemm_);
    return std::array{g.a.pitch, g.b.pitch, g.out.pitch, g.a.batch_stride};
  };
  using Distances = std::array<int64_t, 4>;
  EXPECT_EQ(distances(Layout::kTN), (Distances{136, 136, 200, 816}));
  EXPECT_EQ(distances(Layout::kNN), (Distances{136, 200, 200, 816}));
  EXPECT_EQ(distances(Layout::kNT), (Distances{6, 200, 200, 816}));
  EXPECT_EQ(distances(Layout::kTT), (Distances{6, 136, 200, 816}));
}

TEST_F(Call, DenseOperandsHaveTheKeyOfTheBareProblem) {
  for (const int64_t size : {0, 1, 2, 3, 4, 8, 12}) {
    for (const Layout layout : {Layout::kTN, Layout::kNT}) {
      problem_ = {.m = size, .n = size + 1, .k = 2 * size, .batch = 3, .layout = layout};
      EXPECT_EQ(checked(gemm_).problem, checked(problem_)) << to_string(problem_);
    }
  }
}

TEST_F(Call, OperandsAndBetaDecideTheFeatures) {
  gemm_.bias.data = gemm_.bias_grad.data = gemm_.amax.data = gemm_.pre_activation.data = address();
  gemm_.beta = 0.5;
  EXPECT_EQ(to_string(checked(gemm_).problem),
            "6x200x136 TN bf16 bias_bgradb accumulate pre_activation amax");
}

TEST_F(Call, NamesAnOperandThatTheProblemNeeds) {
  problem_.amax = true;
  EXPECT_THAT(checking(), is_rejected("operand amax is missing"));
  problem_.epilogue = Epilogue::kBgradb;
  EXPECT_THAT(checking(), is_rejected("operand bias_grad is missing"));
  gemm_.b.data = nullptr;
  EXPECT_THAT(checking(), is_rejected("operand B is missing"));
}

TEST_F(Call, AnEmptyOperandNeedsNoAddress) {
  problem_.k = 0;
  gemm_.a.data = gemm_.b.data = nullptr;
  EXPECT_EQ(span_bytes(checked(gemm_), Role::kOut), 2400);
}

TEST_F(Call, AnEmptyOperandIsNeverSteppedOver) {
  problem_ = {.m = 8, .n = 8, .k = 0, .batch = 2, .layout = Layout::kNT};
  gemm_.a = {};
  gemm_.b = {.batch_stride = 7};
  const Gemm g = checked(gemm_);
  EXPECT_EQ((std::array{g.a.batch_stride, g.b.batch_stride}), (std::array<int64_t, 2>{0, 0}));
  EXPECT_EQ(g.problem, checked(problem_));
}

TEST_F(Call, ScalesAreNotDroppedForWantOfAMode) {
  gemm_.scale_b.data = address();
  EXPECT_THAT(checking(), is_rejected("scale_b is given, but the scale mode is none"));
}

TEST_F(Call, AlignmentIsOfBasePitchAndBatchStride) {
  problem_.batch = 2;
  gemm_.a.data = address(4);
  gemm_.b.pitch = 137;
  gemm_.out.batch_stride = 1204;
  const Problem p = checked(gemm_).problem;
  EXPECT_EQ((std::array{p.a_alignment, p.b_alignment, p.out_alignment}), (std::array{4, 2, 8}));
}

TEST_F(Call, DistancesThatAreNeverSteppedOverLeaveTheKey) {
  problem_.m = 1;
  gemm_.a.pitch = 3;
  gemm_.a.batch_stride = 7;
  EXPECT_EQ(checked(gemm_).problem, checked(problem_));
}

TEST_F(Call, NamesADistanceOrAddressThatCannotBe) {
  gemm_.out = {address(), 199};
  EXPECT_THAT(checking(), is_rejected("out has a pitch of 199, but its rows have 200"));
  gemm_.out = {address(), -200};
  EXPECT_THAT(checking(), is_rejected("out has a negative distance"));
  gemm_.out = {address(), 400, kDense, 2};
  EXPECT_THAT(checking(), is_rejected("out has a stride of 2"));
  gemm_.out = {address(), INT64_MAX};
  EXPECT_THAT(checking(), is_rejected("out reaches past any memory"));
  gemm_.out = {address(1)};
  EXPECT_THAT(checking(), is_rejected("out is not aligned to its 2-byte elements"));
  problem_.batch = 3;
  gemm_.out = {address(), kDense, INT64_MAX};
  EXPECT_THAT(checking(), is_rejected("out reaches past any memory"));
}

TEST_F(Call, InputsMayBeSharedButOutputsAreWrittenOnce) {
  problem_.batch = 2;
  gemm_.a.batch_stride = 0;
  gemm_.out = {address(), 400, 200};
  EXPECT_EQ(span_bytes(checked(gemm_), Role::kA), 6 * 136 * 2);
  EXPECT_EQ(span_bytes(checked(gemm_), Role::kOut), 2 * 6 * 200 * 2);
  for (const Operand& out :
       {Operand{address(), 200, 0}, Operand{address(), 200, 1199}, Operand{address(), 399, 200}}) {
    gemm_.out = out;
    EXPECT_THAT(checking(), is_rejected("the matrices of operand out overlap"));
  }
}

TEST_F(Call, ADenseBiasOrTensorScaleServesTheWholeBatch) {
  problem_.batch = 4;
  problem_.scale = Scale::kTensor;
  gemm_.bias.data = gemm_.bias_grad.data = gemm_.scale_a.data = address();
  const Gemm g = checked(gemm_);
  EXPECT_EQ(span_bytes(g, Role::kBias), 200 * 2);
  EXPECT_EQ(span_bytes(g, Role::kScaleA), 4);
  EXPECT_EQ(span_bytes(g, Role::kBiasGrad), 4 * 6 * 2);
}

TEST_F(Call, ScalesCoverAShortLastBlock) {
  gemm_.scale_a.data = gemm_.scale_b.data = address();
  const auto spans = [&](Scale scale) {
    problem_.scale = scale;
    const Gemm g = checked(gemm_);
    return std::array{span_bytes(g, Role::kScaleA), span_bytes(g, Role::kScaleB)};
  };
  using Spans = std::array<uint64_t, 2>;
  EXPECT_EQ(spans(Scale::kRow), (Spans{6 * 4, 200 * 4}));
  EXPECT_EQ(spans(Scale::kMx), (Spans{6 * 5, 200 * 5}));
  EXPECT_EQ(spans(Scale::kBlock), (Spans{6 * 2 * 4, 2 * 2 * 4}));
  gemm_.scale_a = {address(), 1, kDense, 128};  // Stored [K/32, M], with M padded.
  EXPECT_EQ(spans(Scale::kMx)[0], 4 * 128 + 6);
}

TEST_F(Call, SpansPassFourGibibytes) {
  problem_ = {.m = 143616, .n = 1, .k = 15360};
  EXPECT_EQ(span_bytes(checked(gemm_), Role::kA), 4'411'883'520);
}

}  // namespace
}  // namespace gemmd
