// Quantised models, as each quantiser writes its config and its tensors.

#include "tests/readers/checkpoint_folder.h"

namespace gemmd {
namespace {

using ::testing::Not;

// Its projections are q 256x128, k and v 64x128, o 128x256, gate and up 640x128, and down 128x640.
std::string quantized_config(const std::string& statement, const std::string& type = "llama") {
  return fmt::format(R"({{"model_type": "{}", "dtype": "bfloat16", "hidden_size": 128,
      "head_dim": 32, "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 640,
      "num_hidden_layers": 2, "vocab_size": 1024, {} "quantization_config": {}}})",
                     type,
                     type == "llama" ? "" : R"("num_local_experts": 8, "num_experts_per_tok": 2,)",
                     statement);
}

ProblemSet set_under(const std::string& statement, const std::string& type = "llama") {
  return set_of_text(quantized_config(statement, type), {.tokens = {16}});
}

std::vector<std::string> listed_unless_packed(const ProblemSet& set) {
  std::vector<std::string> problems = listed(set);
  std::erase_if(problems, [](const auto& text) { return text.find("group_size") != text.npos; });
  return problems;
}

std::string group_of(int bits, const std::string& targets) {
  return fmt::format(
      R"({{"targets": [{1}], "input_activations": {{"type": "float", "num_bits": {0}}},
      "weights": {{"type": "float", "num_bits": {0}, "strategy": "channel", "group_size": 16}}}})",
      bits, targets);
}

std::string with_groups(const std::string& first, const std::string& second) {
  return fmt::format(
      R"({{"quant_method": "compressed-tensors", "config_groups": {{"a": {}, "b": {}}}}})", first,
      second);
}

TEST(Quantization, EachGroupHoldsForItsOwnTargetsInAnyOrder) {
  const std::string wide = group_of(8, R"("re:.*self_attn")");
  for (const char* targets : {R"("Linear")", R"("re:.*mlp\\..*_proj$")"}) {
    const std::string narrow = group_of(4, targets);
    for (const std::string& statement : {with_groups(wide, narrow), with_groups(narrow, wide)}) {
      const ProblemSet set = set_under(statement);
      EXPECT_THAT(
          listed_unless_packed(set),
          UnorderedElementsAre("16x256x128 TN e4m3 scale=row *2", "16x64x128 TN e4m3 scale=row *4",
                               "16x384x128 TN e4m3 scale=row *2", "16x128x256 TN e4m3 scale=row *2",
                               "16x1024x128 TN bf16"));
      EXPECT_THAT(listed(set), Contains("16x128x640 TN bf16 b_dtype=e2m1 group_size=16 *2"));
    }
  }
}

TEST(Quantization, ANamedTargetCountsBeforeAnExpression) {
  const std::string named = group_of(8, R"("model.layers.1.mlp.down_proj")");
  EXPECT_THAT(listed_unless_packed(set_under(with_groups(group_of(4, R"("re:.*proj")"), named))),
              UnorderedElementsAre("16x128x640 TN e4m3 scale=row", "16x1024x128 TN bf16"));
}

TEST(Quantization, ATargetThatMatchesNoLayerIsNamed) {
  for (const char* target : {"re:.*feed_forward", "LlamaMLP"}) {
    const std::string unmatched = group_of(4, fmt::format("\"{}\"", target));
    EXPECT_THAT(set_under(with_groups(unmatched, group_of(8, R"("re:.*attn")"))).remarks(),
                ElementsAre(HasSubstr(fmt::format("'{}' matches no layer", target))));
  }
}

TEST(Quantization, ProjectionsOfDifferentTypesAreNotFused) {
  EXPECT_THAT(listed(set_under(R"({"quant_method": "fp8", "ignored_layers": ["k_proj"]})")),
              AllOf(IsSupersetOf({"16x64x128 TN bf16 *2", "16x64x128 TN e4m3 *2"}),
                    Not(Contains(HasSubstr("16x384x128")))));
}

TEST(Quantization, LayersThatNoKernelRunsAreNamedAndNeverListed) {
  for (const auto& [statement, format] : std::vector<std::pair<std::string, std::string>>{
           {R"({"quant_method": "awq", "bits": 4, "version": "gemv"})", "4-bit 'awq'"},
           {R"({"quant_method": "GPTQ", "bits": 3})", "3-bit 'gptq'"},
           {R"({"load_in_4bit": true})", "4-bit 'bitsandbytes'"},
           {R"({"quant_algo": "NVFP4_AWQ", "quant_method": "modelopt"})", "NVFP4_AWQ"},
           {R"({"quant_algo": "W4A8_AWQ"})", "'W4A8_AWQ'"},
           {R"({"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4"}}})",
            "Quark 'fp4'"},
           {R"({"quant_method": "fp8", "weight_block_size": [64, 64]})", "blocks of 64x64"},
           {R"({"config_groups": {"g": {"weights": {"type": "int", "num_bits": 6}}}})", "int6"},
           {R"({"quant_method": "hqq"})", "'hqq'"}}) {
    const ProblemSet set = set_under(statement);
    EXPECT_THAT(listed(set), ElementsAre("16x1024x128 TN bf16")) << statement;
    EXPECT_THAT(set.remarks(), Contains(AllOf(HasSubstr(format), HasSubstr("(N=640, K=128)"))));
  }
}

TEST(Quantization, PackedLayersAreListedAsTheyAreLoaded) {
  const auto integers = [](const std::string& keys) {
    return R"({"config_groups": {"g": {"weights": {"type": "int", )" + keys + "}}}";
  };
  for (
      const auto& [statement, types] : std::vector<std::pair<std::string, std::string>>{
          {R"({"quant_method": "awq", "bits": 4, "group_size": 64})",
           "int4 group_size=64 group_dtype=f16 zeros"},
          {R"({"quant_method": "gptq", "bits": 8, "desc_act": true})",
           "int8 group_size=128 group_dtype=f16 act_order"},
          {R"({"quant_method": "gptq", "bits": 4, "group_size": -1, "desc_act": true, "sym": false})",
           "int4 group_size=640 group_dtype=f16 zeros"},
          {R"({"quant_algo": "NVFP4"})", "e2m1 group_size=16"},
          {integers(R"("num_bits": 4, "group_size": 32})"), "int4 group_size=32"},
          {integers(R"("num_bits": 8})"), "int8 scale=row"},
          {integers(R"("num_bits": 8}, "input_activations": {"type": "int"})"),
           "int8 scale=row quantize_a=row"}}) {
    const ProblemSet set = set_under(statement);
    EXPECT_THAT(listed(set), Contains("16x128x640 TN bf16 b_dtype=" + types + " *2")) << statement;
    EXPECT_THAT(set.remarks(), IsEmpty());
  }
}

TEST(Quantization, DtypeListsFourBitLayersInAnotherType) {
  EXPECT_THAT(listed(set_of_text(quantized_config(R"({"quant_method": "awq", "bits": 4})"),
                                 {.recipe = parse_recipe("f16"), .tokens = {16}})),
              Contains("16x128x640 TN f16 *2"));
}

TEST(Quantization, BitsMayBeSavedAsTextOrWithAPoint) {
  const auto listed_with = [](const char* bits) {
    return listed(set_under(fmt::format(R"({{"quant_method": "gptq", "bits": {}}})", bits)));
  };
  for (const char* bits : {"4", "4.0", R"("4")"}) {
    EXPECT_THAT(listed_with(bits), Contains(AllOf(HasSubstr("16x128x640"), HasSubstr("int4"))))
        << bits;
  }
  EXPECT_THAT(listed_with("4.25"), ElementsAre("16x1024x128 TN bf16"));
}

TEST(Quantization, EachQuantizerHasItsWayToSetOneModuleApart) {
  for (const char* statement :
       {R"({"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*\\.1\\..*down": {}}})",
        R"({"quant_method": "auto-round", "bits": 4,
            "extra_config": {"model.layers.1.mlp.down_proj": {"bits": 16}}})",
        R"({"load_in_8bit": true, "llm_int8_skip_modules": ["layers.1.mlp.down_proj"]})",
        R"({"quant_algo": "NVFP4", "ignore": ["model.language_model.layers.1.mlp.d*"]})",
        R"({"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4"}},
            "layer_quant_config": {"*1.mlp.down_proj": {"weight": null}}})"}) {
    EXPECT_THAT(listed_unless_packed(set_under(statement)),
                UnorderedElementsAre("16x128x640 TN bf16", "16x1024x128 TN bf16"))
        << statement;
  }
}

TEST(Quantization, ExpertsAreFoundUnderTheirNamesInTheCheckpoint) {
  for (const char* name :
       {"model.layers.0.block_sparse_moe.experts.*.w2", "model.layers.0.mlp.experts.*.down_proj",
        "model.layers.0.mlp.experts"}) {
    const std::string statement = fmt::format(
        R"({{"quant_algo": "MIXED_PRECISION", "quantized_layers": {{"{}": {{"quant_algo": "FP8"}}}}}})",
        name);
    EXPECT_THAT(listed(set_under(statement, "mixtral")),
                IsSupersetOf({"4x128x640 TN e4m3 *8", "4x128x640 TN bf16 *8"}))
        << name;
  }
}

TEST(Quantization, ATargetInTheFirstExpertHoldsForNoOther) {
  for (const char* name :
       {"model.layers.0.block_sparse_moe.experts.0.w2", "model.layers.0.mlp.experts.0.down_proj"}) {
    const std::string statement = fmt::format(
        R"({{"quant_algo": "MIXED_PRECISION",
            "quantized_layers": {{"{}": {{"quant_algo": "FP8"}}}}}})",
        name);
    EXPECT_THAT(listed(set_under(statement, "mixtral")),
                IsSupersetOf({"4x128x640 TN e4m3", "4x128x640 TN bf16 *15"}))
        << name;
  }
}

TEST(Quantization, AStatementMayLieBesideASparsityConfig) {
  const std::string groups = with_groups(group_of(8, R"("Linear")"), group_of(4, R"("o_proj")"));
  EXPECT_THAT(listed(set_under(fmt::format(R"({{"quant_method": "compressed-tensors",
      "sparsity_config": {{"format": "dense"}}, "quantization_config": {}}})",
                                           groups))),
              Contains("16x128x640 TN e4m3 scale=row *2"));
}

TEST(Quantization, AutoRoundsEightBitFloatsAreFp8) {
  for (const auto& [keys, problem] : std::vector<std::pair<std::string, std::string>>{
           {R"("bits": 8, "act_bits": 8, "group_size": 32)", "e4m3 scale=mx"},
           {R"("bits": 8, "act_bits": 8, "group_size": [128, 128])", "e4m3 scale=block"},
           {R"("bits": 8, "act_bits": 8, "group_size": 0)", "e4m3"},
           {R"("bits": 8, "group_size": -1)", "bf16 b_dtype=e4m3 scale=row"},
           {R"("bits": 4, "group_size": 32, "extra_config": {"mlp": {"bits": 8, "act_bits": 8}})",
            "e4m3 scale=mx"}}) {
    EXPECT_THAT(
        listed(set_under(R"({"quant_method": "auto-round", "data_type": "fp", )" + keys + "}")),
        Contains("16x128x640 TN " + problem + " *2"));
  }
}

TEST(Quantization, AStackOfFp8ExpertsIsAlsoListedAsEnginesTurnIt) {
  EXPECT_THAT(listed(set_under(R"({"quant_method": "fp8"})", "gpt_oss")),
              IsSupersetOf({"4x128x640 NN e4m3 bias *16", "4x128x640 TN e4m3 bias *16"}));
}

TEST(Quantization, AQuantizersFileAloneAsksForTheFolder) {
  EXPECT_THAT(refusal_of_text(R"({"quantization": {"quant_algo": "FP8"}})"),
              HasSubstr("give the folder with its config.json"));
}

TEST(Quantization, Mxfp4TakesOnlyTheExperts) {
  const ProblemSet set = set_under(R"({"quant_method": "mxfp4"})", "gpt_oss");
  EXPECT_THAT(listed_unless_packed(set), AllOf(Contains("16x128x256 TN bf16 bias *2"),
                                               Not(Contains(testing::StartsWith("4x")))));
  EXPECT_THAT(listed(set),
              Contains(AllOf(testing::StartsWith("16x128x640 TN bf16 b_dtype=e2m1 batch=8 bias"),
                             HasSubstr("grouping=combine"))));
}

TEST(Quantization, AMixtureOfTypesWithNoListOfLayersIsRefused) {
  EXPECT_THAT(refusal_of_text(quantized_config(R"({"quant_algo": "MIXED_PRECISION"})")),
              HasSubstr("hf_quant_config.json"));
}

TEST_F(CheckpointFolder, FollowsTheQuantizersFileBesideItsConfig) {
  folder_.write("config.json", quantized_config("null"));
  folder_.write("quantize_config.json", R"({"bits": 4, "desc_act": false})");
  EXPECT_THAT(listed(set_of_path(folder_.path())), Contains(HasSubstr("b_dtype=int4")));
  folder_.write("hf_quant_config.json",
                R"({"quantization": {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}})");
  EXPECT_THAT(listed(set_of_path(folder_.path(), {.tokens = {16}})),
              Contains("16x128x640 TN e4m3 scale=row *2"));
}

TEST_F(CheckpointFolder, HasTheUnpackedSizesOfEachFormat) {
  const std::vector<std::vector<HeaderTensor>> formats = {
      {{"fc.qweight", {32, 96}, "I32"}, {"fc.scales", {2, 96}}, {"fc.qzeros", {2, 12}, "I32"}},
      {{"fc.qweight", {64, 96}, "I32"}, {"fc.scales", {2, 96}}, {"fc.qzeros", {2, 24}, "I32"}},
      {{"fc.qweight", {256, 12}, "I32"}, {"fc.scales", {2, 96}}, {"fc.qzeros", {2, 12}, "I32"}},
      {{"fc.qweight", {96, 32}, "I32"}, {"fc.scales", {96, 8}}, {"fc.qzeros", {96, 1}, "I32"}},
      {{"fc.weight_packed", {96, 32}, "I32"}, {"fc.weight_scale", {96, 2}}},
      {{"fc.weight_packed", {96, 128}, "U8"}, {"fc.weight_scale", {96, 8}, "U8"}},
      {{"fc.weight", {96, 128}, "U8"}, {"fc.weight_scale", {96, 16}, "F8_E4M3"}},
      {{"fc.weight", {48, 256}, "U8"}, {"fc.weight_scale", {96, 2}, "F32"}},
      {{"fc.weight", {96, 128}, "I8"}, {"fc.scale", {96, 8}, "F8_E8M0"}},
      {{"fc.weight", {96, 256}, "I8"}, {"fc.weight_scale", {96, 1}}},
      {{"fc.weight", {96, 32}, "U32"}, {"fc.scales", {96, 4}}, {"fc.biases", {96, 4}}},
      {{"experts.fc_blocks", {4, 96, 8, 16}, "U8"}, {"experts.fc_scales", {4, 96, 8}, "U8"}}};
  for (size_t i = 0; i < formats.size(); ++i) {
    const ProblemSet set = set_with(formats[i]);
    if (i == 5 || i == 8 || i == 11) {  // MXFP4 needs no config.
      EXPECT_THAT(listed(set), ElementsAre(HasSubstr("x96x256 TN bf16 b_dtype=e2m1"))) << i;
    } else {
      EXPECT_THAT(listed(set), IsEmpty()) << i;
      EXPECT_THAT(set.remarks(), Contains(HasSubstr(": 'fc' (N=96, K=256);"))) << i;
    }
  }
}

TEST_F(CheckpointFolder, NamesAPackedLayerWhoseSizesTheHeaderHides) {
  for (const std::vector<HeaderTensor>& tensors : std::vector<std::vector<HeaderTensor>>{
           {{"fc.weight", {12288, 1}, "U8"}},
           {{"fc.weight", {6144, 1}, "BF16"}, {"fc.weight.absmax", {384}, "U8"}},
           {{"fc.codes", {96, 32, 1}, "I16"}, {"fc.codebooks", {1, 65536, 1, 8}}}}) {
    const ProblemSet set = set_with(tensors);
    EXPECT_THAT(listed(set), IsEmpty());
    EXPECT_THAT(set.remarks(), Contains(HasSubstr("no kernels for: 'fc';")));
  }
}

TEST_F(CheckpointFolder, ReadsTheScalesOfUnstatedFp8FromTheirShape) {
  configure(R"("dtype": "bfloat16")");
  for (const auto& [shape, problem] : std::vector<std::pair<std::vector<int>, std::string>>{
           {{}, "16x384x256 TN e4m3"},
           {{384, 1}, "16x384x256 TN e4m3 scale=row"},
           {{384}, "16x384x256 TN e4m3 scale=row"},
           {{3, 2}, "16x384x256 TN e4m3 scale=block"},
           {{384, 8}, "16x384x256 TN e4m3 scale=mx"}}) {
    const ProblemSet set =
        set_with({{"fc.weight", {384, 256}, "F8_E4M3"}, {"fc.weight_scale", shape, "F32"}});
    EXPECT_THAT(listed(set), ElementsAre(problem));
    EXPECT_THAT(set.remarks(), Contains(HasSubstr("activations are taken to be FP8")));
  }
}

TEST_F(CheckpointFolder, ListsStatedMxfp8UnderWideInputsToo) {
  configure(R"("dtype": "bfloat16", "quantization_config": {"quant_method": "mxfp8"})");
  const ProblemSet set =
      set_with({{"fc.weight", {384, 256}, "F8_E4M3"}, {"fc.weight_scale", {384, 8}, "U8"}});
  EXPECT_THAT(listed(set),
              testing::UnorderedElementsAre("16x384x256 TN e4m3 scale=mx",
                                            "16x384x256 TN bf16 b_dtype=e4m3 scale=mx"));
}

TEST_F(CheckpointFolder, HasTheTypesOfItsWeightsWhateverItsConfigStates) {
  folder_.write("config.json", quantized_config(R"({"quant_method": "fp8"})"));
  const ProblemSet set = set_with({{"model.layers.0.mlp.down_proj.weight", {128, 640}, "BF16"},
                                   {"model.layers.1.mlp.down_proj.weight", {128, 320}, "U8"},
                                   {"model.layers.1.mlp.down_proj.weight_scale", {128, 20}, "U8"}});
  EXPECT_THAT(listed(set), AllOf(Contains("16x128x640 TN bf16"),
                                 Not(Contains(HasSubstr("16x128x640 TN e4m3")))));
  EXPECT_THAT(listed(set), Contains("16x128x640 TN bf16 b_dtype=e2m1 group_size=32"));
}

}  // namespace
}  // namespace gemmd
