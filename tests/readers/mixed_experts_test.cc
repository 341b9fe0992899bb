// Layers whose experts are not all in one format.

#include "tests/readers/checkpoint_folder.h"

namespace gemmd {
namespace {

using ::testing::Not;

// Of 16 tokens each expert gets 4. Its down projection is 64x160, and gate and up are 160x64.
std::string mixture_without(const std::string& entries) {
  return fmt::format(
      R"({{"model_type": "mixtral", "dtype": "bfloat16", "hidden_size": 64, "vocab_size": 128,
          "intermediate_size": 160, "num_attention_heads": 8, "num_hidden_layers": 1,
          "num_local_experts": 8, "num_experts_per_tok": 2,
          "quantization_config": {{"quant_method": "fp8", "ignored_layers": [{}]}}}})",
      entries);
}

const ReadOptions kGrouped = {.tokens = {16}, .routes = true};

TEST(MixedExperts, AreListedByFormatWhicheverAreExempt) {
  for (const char* entries :
       {R"("model.layers.0.block_sparse_moe.experts.0.w2", "experts.3.w2")",
        R"("model.layers.0.mlp.experts.5.down_proj", "model.layers.0.mlp.experts.7.down_proj")",
        R"("re:.*experts\\.(2|6)\\.w2")", R"("*.experts.[45].down*")"}) {
    const ProblemSet set = set_of_text(mixture_without(entries), kGrouped);
    EXPECT_THAT(listed(set), IsSupersetOf({"4x64x160 TN bf16 *2", "4x64x160 TN e4m3 *6"}));
    EXPECT_THAT(listed(set), Not(Contains(HasSubstr("combine")))) << entries;
    EXPECT_THAT(set.remarks(), ElementsAre(HasSubstr("'mlp.experts.down_proj' differ in format")));
  }
}

TEST(MixedExperts, HaveGateAndUpFusedInEachFormat) {
  EXPECT_THAT(listed(set_of_text(mixture_without(R"("model.layers.0.mlp.experts.6")"), kGrouped)),
              IsSupersetOf({"4x320x64 TN bf16", "4x320x64 TN e4m3 *7"}));
}

TEST(MixedExperts, AreOneStackIfEachIsExempt) {
  for (const char* entries : {R"("re:.*experts\\.\\d+\\.w2")", R"("*.experts.[0-7].w2")"}) {
    const ProblemSet set = set_of_text(mixture_without(entries), kGrouped);
    EXPECT_THAT(listed(set), Contains(AllOf(HasSubstr("16x64x160 TN bf16"), HasSubstr("combine"))));
    EXPECT_THAT(set.remarks(), IsEmpty()) << entries;
  }
}

TEST(MixedExperts, PastCountingTakeTheFormatOfTheFirstWithAWarning) {
  std::string config = mixture_without(R"("experts.3")");
  config.replace(config.find(R"(experts": 8)"), 11, R"(experts": 1000000000)");
  EXPECT_THAT(set_of_text(config, kGrouped).remarks(), Contains(HasSubstr("too many experts")));
}

TEST_F(CheckpointFolder, HasEachFormatOfItsExpertsAtAnExpertsTokens) {
  std::vector<HeaderTensor> tensors(8);
  for (int expert = 0; expert < 8; ++expert) {
    tensors[expert] = {fmt::format("model.layers.0.block_sparse_moe.experts.{}.w2.weight", expert),
                       {64, 160},
                       expert % 3 == 1 ? "BF16" : "F8_E4M3"};
  }
  for (const ModelWay way : {ModelWay::kTable, ModelWay::kWeights}) {
    folder_.write("config.json", mixture_without(""));
    folder_.write("model.safetensors", safetensors_of(tensors));
    const ProblemSet set = set_of_path(folder_.path(), {.tokens = {16}, .way = way});
    EXPECT_THAT(listed(set), AllOf(IsSupersetOf({"4x64x160 TN bf16 *3", "4x64x160 TN e4m3 *5"}),
                                   Not(Contains(HasSubstr("16x64x160")))));
    EXPECT_THAT(set.remarks(), ElementsAre(HasSubstr("differ in format")));
  }
}

}  // namespace
}  // namespace gemmd
