// Small configs, whose layers are worked out by hand from each architecture.

#include <map>
#include <set>

#include "client/readers/words.h"
#include "gemmd/error.h"
#include "tests/readers/reading.h"

namespace gemmd {
namespace {

// Two layers, with 8 query heads and 2 KV heads of 32.
std::string decoder(const std::string& more = "", const std::string& type = "llama") {
  return R"({"model_type": ")" + type + R"(", "hidden_size": 128, "head_dim": 32,
      "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 512,
      "num_hidden_layers": 2, "vocab_size": 1001)" +
         more + "}";
}

std::vector<std::string> at_16_tokens(const std::string& config, ReadOptions options = {}) {
  options.tokens = {16};
  return listed(set_of_text(config, options));
}

TEST(Model, HasFusedAndSeparateProjections) {
  EXPECT_THAT(
      at_16_tokens(decoder()),
      UnorderedElementsAre("16x256x128 TN bf16 *2", "16x64x128 TN bf16 *4", "16x384x128 TN bf16 *2",
                           "16x128x256 TN bf16 *2", "16x512x128 TN bf16 *4",
                           "16x1024x128 TN bf16 *3",  // And the padded head.

                           "16x128x512 TN bf16 *2", "16x1001x128 TN bf16"));
}

TEST(Model, ClimbsTheLadderByDefault) {
  std::set<int64_t> tokens;
  for (const SetEntry& entry : set_of_text(decoder()).entries()) {
    tokens.insert(entry.problem.m);
  }
  EXPECT_THAT(tokens,
              ElementsAre(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384));
}

TEST(Model, HasTheRungsThatCoverItsMostTokens) {
  const auto tokens_with = [](const ReadOptions& options) {
    std::map<int64_t, uint64_t> head_calls;
    for (const SetEntry& entry : set_of_text(decoder(), options).entries()) {
      head_calls[entry.problem.m] += entry.problem.n == 1001 ? entry.calls : 0;
    }
    std::vector<int64_t> tokens;
    for (const auto& [count, calls] : head_calls) {
      EXPECT_EQ(calls, 1) << count;
      tokens.push_back(count);
    }
    return tokens;
  };
  EXPECT_THAT(tokens_with({.max_tokens = 1}), ElementsAre(1));
  EXPECT_THAT(tokens_with({.max_tokens = 16}), ElementsAre(1, 2, 4, 8, 16));
  EXPECT_THAT(tokens_with({.max_tokens = 17}), ElementsAre(1, 2, 4, 8, 16, 32));
  EXPECT_THAT(tokens_with({.tokens = {2, 100}, .max_tokens = 3}), ElementsAre(1, 2, 4, 100));
  EXPECT_EQ(tokens_with({.max_tokens = kMaxDimension}), tokens_with({}));
  EXPECT_THAT(set_of_path("8x8x8", {.max_tokens = 4}).remarks(),
              ElementsAre(HasSubstr("--max-tokens had no effect")));
}

TEST(Model, WithNoTypeIsBf16AndSaysSo) {
  EXPECT_THAT(set_of_text(decoder()).remarks(), ElementsAre(HasSubstr("taken to be bf16")));
  EXPECT_THAT(set_of_text(decoder(R"(, "dtype": "float32")")).remarks(), IsEmpty());
  EXPECT_THAT(set_of_text(decoder(), {.recipe = parse_recipe("f16")}).remarks(), IsEmpty());
}

TEST(Model, TensorParallelismReplicatesKvHeadsOnceTheyRunOut) {
  EXPECT_THAT(
      at_16_tokens(decoder(), {.tensor_parallel = 4}),
      UnorderedElementsAre("16x64x128 TN bf16 *2", "16x32x128 TN bf16 *4",
                           "16x128x128 TN bf16 *8",  // qkv, gate, up and down.
                           "16x128x64 TN bf16 *2", "16x256x128 TN bf16 *3", "16x251x128 TN bf16"));
  EXPECT_THAT(refusal_of_text(decoder(), {.tensor_parallel = 3}),
              HasSubstr("--tp 3 does not divide num_attention_heads"));
}

TEST(Model, TrainingAddsBothGradients) {
  EXPECT_THAT(at_16_tokens(decoder("", "qwen2"), {.recipe = parse_recipe("fp8"), .train = true}),
              IsSupersetOf({"16x384x128 TN e4m3 bias *2", "16x128x384 NN e5m2 b_dtype=e4m3 *2",
                            "384x128x16 NT e5m2 b_dtype=e4m3 bgradb *2", "16x1001x128 TN bf16",
                            "16x128x1001 NN bf16", "1001x128x16 NT bf16"}));
}

TEST(Model, ExpertsRunAtTheirExpectedTokenCount) {
  const std::string config =
      decoder(R"(, "num_local_experts": 8, "num_experts_per_tok": 2)", "mixtral");
  EXPECT_THAT(at_16_tokens(config), IsSupersetOf({"4x1024x128 TN bf16 *16", "4x128x512 TN bf16 *16",
                                                  "16x8x128 TN bf16 *2"}));
  EXPECT_THAT(listed(set_of_text(config, {.tokens = {1}})), Contains("1x128x512 TN bf16 *4"));
}

// The grouped problems of a Mixtral with eight experts, at 16 tokens.
std::vector<std::string> routed(ReadOptions options, const std::string& more_keys = "") {
  options.tokens = {16};
  options.routes = true;
  std::vector<std::string> all = listed(set_of_text(
      decoder(R"(, "num_local_experts": 8, "num_experts_per_tok": 2)" + more_keys, "mixtral"),
      options));
  std::erase_if(all, [](const std::string& text) { return text.find("grouping") == text.npos; });
  for (std::string& text : all) {
    text = replaced(replaced(text, " int64_indices", ""), " routing_weights_dtype=f32", "");
  }
  return all;
}

TEST(Model, AStackOfExpertsIsOneProblemForEachPass) {
  EXPECT_THAT(
      routed({.train = true}),
      UnorderedElementsAre("16x512x128 TN bf16 batch=8 silu gate grouping=dispatch top_k=2 *2",
                           "16x1024x128 TN bf16 batch=8 grouping=dispatch top_k=2 *2",
                           "16x128x512 TN bf16 batch=8 grouping=combine top_k=2 *2",
                           "32x1024x128 TN bf16 batch=8 grouping=rows *2",
                           "32x128x512 TN bf16 batch=8 grouping=rows *2",
                           "32x128x1024 NN bf16 batch=8 grouping=rows *2",
                           "32x512x128 NN bf16 batch=8 grouping=rows *2",
                           "1024x128x32 NT bf16 batch=8 grouping=sums *2",
                           "128x512x32 NT bf16 batch=8 grouping=sums *2"));
  EXPECT_THAT(routed({}, R"(, "hidden_act": "gelu")"), Contains(HasSubstr(" gelu gate ")));
}

TEST(Model, RanksShareEachExpertOrElseTheExperts) {
  EXPECT_THAT(routed({.tensor_parallel = 2}),
              IsSupersetOf({"16x256x128 TN bf16 batch=8 silu gate grouping=dispatch top_k=2 *2",
                            "16x128x256 TN bf16 batch=8 grouping=combine top_k=2 *2"}));
  EXPECT_THAT(routed({.tensor_parallel = 2, .expert_parallel = 4}),
              IsSupersetOf({"16x512x128 TN bf16 batch=2 silu gate grouping=dispatch top_k=2 *2",
                            "16x128x512 TN bf16 batch=2 grouping=combine top_k=2 *2",
                            "32x128x512 TN bf16 batch=2 grouping=combine *2"}));
  EXPECT_THAT([] { routed({.expert_parallel = 3}); },
              testing::ThrowsMessage<Error>(HasSubstr("--ep 3 does not divide the 8 experts")));
}

TEST(Model, FollowsItsQuantizationConfig) {
  const std::string config = decoder(R"(, "torch_dtype": "float16", "quantization_config": {
      "quant_method": "fp8", "weight_block_size": [128, 128],
      "modules_to_not_convert": ["model.layers.0.mlp.down_proj"]})");
  EXPECT_THAT(at_16_tokens(config),
              IsSupersetOf({"16x384x128 TN e4m3 out_dtype=f16 scale=block *2", "16x128x512 TN f16",
                            "16x128x512 TN e4m3 out_dtype=f16 scale=block", "16x1001x128 TN f16"}));
}

std::string with_exempt(const std::string& patterns) {
  return decoder(R"(, "quantization_config": {"quant_method": "fp8", "ignore": [)" + patterns +
                 "]}");
}

TEST(Model, LeavesPlainTheModulesThatAPatternMatches) {
  const std::vector<std::string> first_only =
      at_16_tokens(with_exempt(R"("model.layers.0.mlp.down_proj")"));
  EXPECT_THAT(first_only, Contains("16x128x512 TN bf16"));
  for (const char* pattern :
       {R"("0.mlp.down_proj")", R"("layers.0.*.down*")", R"("[!1].m?p.down_proj")",
        R"("re:.*\\.0\\.(?:mlp|ffn)\\.down")", R"("re:[^\\d]+0.*?down_proj$")"}) {
    EXPECT_EQ(at_16_tokens(with_exempt(pattern)), first_only) << pattern;
  }
  for (const char* pattern : {R"("down")", R"("own_*")", R"("re:mlp")", R"("")"}) {
    EXPECT_EQ(at_16_tokens(with_exempt(pattern)), at_16_tokens(with_exempt(""))) << pattern;
  }
}

TEST(Model, IsNotHeldUpByAPattern) {
  EXPECT_EQ(
      at_16_tokens(with_exempt("\"re:" + std::string(40, '(') + "x" + repeated(")+", 40) + '"')),
      at_16_tokens(with_exempt("")));
  for (const char* pattern : {R"("re:((x{255}){255}){255}")", R"("re:(.*)*\\1x")", R"("re:(")"}) {
    EXPECT_THAT(refusal_of_text(with_exempt(pattern)), HasSubstr("cannot read")) << pattern;
  }
  EXPECT_THAT(refusal_of_text(with_exempt(repeated(R"("layers.*",)", 33000))),
              HasSubstr("over 262144 bytes of patterns"));
}

TEST(Model, Gpt2StoresItsWeightsTheOtherWayRound) {
  EXPECT_THAT(at_16_tokens(R"({"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_layer": 3,
                               "n_inner": null, "vocab_size": 128})"),
              UnorderedElementsAre("16x192x64 NN bf16 bias *3", "16x64x64 NN bf16 bias *3",
                                   "16x256x64 NN bf16 bias *3", "16x64x256 NN bf16 bias *3",
                                   "16x128x64 TN bf16"));
}

TEST(Model, KnowsNeoxMistralRobertaAndT5) {
  const std::string sizes = R"("hidden_size": 64, "num_attention_heads": 4, "vocab_size": 128,
                               "num_hidden_layers": 1, "intermediate_size": 160})";
  EXPECT_THAT(at_16_tokens(R"({"model_type": "gpt_neox", )" + sizes),
              UnorderedElementsAre("16x192x64 TN bf16 bias", "16x64x64 TN bf16 bias",
                                   "16x160x64 TN bf16 bias", "16x64x160 TN bf16 bias",
                                   "16x128x64 TN bf16"));
  EXPECT_EQ(at_16_tokens(decoder("", "mistral")), at_16_tokens(decoder()));
  EXPECT_THAT(at_16_tokens(R"({"model_type": "roberta", )" + sizes),
              UnorderedElementsAre("16x192x64 TN bf16 bias", "16x64x64 TN bf16 bias *6",
                                   "16x160x64 TN bf16 bias", "16x64x160 TN bf16 bias",
                                   "16x128x64 TN bf16 bias"));
  EXPECT_THAT(
      at_16_tokens(R"({"model_type": "t5", "d_model": 64, "d_kv": 8, "num_heads": 3,
                  "d_ff": 160, "num_layers": 1, "vocab_size": 128, "feed_forward_proj": "gated-gelu"})"),
      UnorderedElementsAre("16x24x64 TN bf16 *9", "16x72x64 TN bf16 *2", "16x48x64 TN bf16",
                           "16x64x24 TN bf16 *3", "16x160x64 TN bf16 *4", "16x320x64 TN bf16 *2",
                           "16x64x160 TN bf16 *2", "16x128x64 TN bf16"));
}

TEST(Model, NestedConfigsTakeTheirClassDefaults) {
  EXPECT_THAT(at_16_tokens(R"({"model_type": "gemma3", "text_config": {"hidden_size": 64}})"),
              Contains("16x262208x64 TN bf16"));
}

TEST(Model, IsTheSameHoweverItIsSaved) {
  for (const std::string& text :
       {"\xEF\xBB\xBF" + decoder(), "// a 7\" model\n" + decoder(",\n"),
        decoder(R"(, "limit": Infinity, "note": "NaN,]")"), "```json\n" + decoder() + "\n```\n"}) {
    EXPECT_EQ(at_16_tokens(text), at_16_tokens(decoder())) << text;
  }
}

TEST(Model, IsNeverGuessed) {
  EXPECT_THAT(refusal_of_text(decoder(R"(, "num_hidden_layers": 10001)")),
              HasSubstr("10000 layers at most"));
  EXPECT_THAT(refusal_of_text(decoder("", "llama_next")),
              AllOf(HasSubstr("'llama_next'"), HasSubstr(".safetensors")));
  EXPECT_THAT(refusal_of_text(R"({"model_type": "llama", "num_hidden_layers": 2})"),
              HasSubstr("the config has no"));
  EXPECT_THAT(refusal_of_text(decoder(R"(, "vocab_size": -5)")), HasSubstr("vocab_size"));
  EXPECT_THAT(refusal_of_text(decoder().substr(0, 80)), HasSubstr("broken JSON"));
}

}  // namespace
}  // namespace gemmd
