#include "tests/conformance/hopper_trials.h"

#include "tests/conformance/named_cases.h"

namespace gemmd::conformance {

Config hopper_config(const std::array<int, 8>& values) {
  Config config = parse_config("hopper widen=0 stages=3 group=2 warm=2 prefetch=1");
  const auto* value = values.begin();
  for (const char* name :
       {"swap", "tile_m", "tile_n", "tile_k", "consumers", "cluster_m", "cluster_n", "split_k"}) {
    config.settings[name] = *value++;
  }
  return config;
}

std::vector<Trial> large_tile_trials() {
  const Problem gated = {.m = 300,
                         .n = 328,
                         .k = 200,
                         .activation = Activation::kSilu,
                         .gate = true,
                         .gate_bias = true,
                         .residual = true};
  Problem turned = gated;
  turned.layout = Layout::kNN;
  Problem scaled = gated;
  scaled.a_dtype = scaled.b_dtype = DType::kE4M3;
  scaled.scale = Scale::kBlock;
  scaled.k = 400;
  const Problem siblings = {
      .m = 150, .n = 408, .k = 200, .epilogue = Epilogue::kBias, .n2 = 128, .n3 = 24};
  std::vector<Trial> trials;
  const auto add = [&](const Problem& problem, const std::array<int, 8>& settings) {
    const bool in_place = problem.residual && trials.size() % 2 == 0;
    const Case c = {.problem = problem, .constant_b = true, .residual_in_place = in_place};
    trials.push_back({c, hopper_config(settings), true});
  };
  for (const Problem& problem : {gated, turned, siblings}) {
    add(problem, {0, 128, 128, 64, 2, 2, 1, 1});
    add(problem, {0, 128, 128, 64, 2, 1, 2, 2});
    add(problem, {1, 32, 128, 64, 2, 2, 2, 1});
    add(problem, {1, 32, 128, 64, 2, 2, 1, 3});
  }
  const Problem spanned = described("150 376 200 TN bf16 batch=2 n2=96 n3=120 epilogue=bias");
  add(spanned, {0, 128, 192, 64, 2, 2, 1, 1});
  add(spanned, {0, 64, 96, 128, 1, 1, 2, 1});
  add(spanned, {1, 32, 128, 64, 2, 4, 1, 1});
  const Problem dispatch = {.m = 200,
                            .n = 136,
                            .k = 200,
                            .batch = 3,
                            .activation = Activation::kSilu,
                            .gate = true,
                            .grouping = Grouping::kDispatch,
                            .top_k = 2};
  add(dispatch, {0, 128, 128, 64, 2, 1, 1, 1});
  add(dispatch, {0, 256, 64, 64, 2, 1, 1, 2});
  add(dispatch, {1, 48, 64, 128, 1, 1, 1, 1});
  add(dispatch, {0, 128, 64, 64, 2, 2, 1, 1});
  add(described("170 72 136 NN bf16 batch=6 grouping=rows accumulate"),
      {1, 16, 64, 64, 1, 4, 1, 2});
  // A group's last tile has each width, and few enough choices are sorted by the product itself.
  add(described("90 72 136 TN bf16 batch=7 top_k=3 grouping=dispatch gate"),
      {1, 80, 64, 64, 1, 1, 1, 1});
  add(described("16 72 136 TN bf16 batch=3 top_k=4 grouping=combine int64_indices"),
      {1, 8, 64, 64, 1, 1, 1, 2});
  const Problem sums = described("200 136 700 NT bf16 batch=5 grouping=sums accumulate");
  add(sums, {0, 128, 128, 64, 2, 2, 1, 1});
  add(sums, {1, 64, 64, 128, 1, 1, 2, 1});
  add(gated, {0, 256, 80, 64, 2, 4, 1, 1});
  add(scaled, {0, 128, 64, 128, 2, 2, 1, 1});
  add(scaled, {1, 16, 64, 128, 1, 1, 1, 2});
  return trials;
}

// The emulated chip runs three clusters at once.
std::vector<Trial> stream_k_trials() {
  std::vector<Trial> trials;
  const auto add = [&](const Problem& problem, const std::array<int, 8>& settings) {
    Config config = hopper_config(settings);
    config.settings["stream_k"] = 1;
    const Case c = {.problem = problem, .constant_b = true, .other_tokens = {1, 130, 450}};
    trials.push_back({c, config, true});
  };
  add({.m = 64, .n = 64, .k = 840, .epilogue = Epilogue::kBias, .accumulate = true},
      {0, 64, 64, 64, 1, 1, 1, 1});
  add({.m = 200, .n = 136, .k = 264, .amax = true, .gate = true}, {0, 128, 32, 64, 2, 1, 2, 1});
  add({.m = 20, .n = 320, .k = 656, .a_dtype = DType::kE4M3, .b_dtype = DType::kE4M3},
      {1, 64, 128, 128, 1, 1, 1, 1});
  return trials;
}

// A block has an odd or an even number of tiles, which are shallower or deeper than the ring.
std::vector<Trial> ping_pong_trials() {
  std::vector<Trial> trials;
  const auto add = [&](const char* text, const std::array<int, 8>& settings) {
    Config config = hopper_config(settings);
    config.settings["ping_pong"] = 1;
    const Case c = {.problem = described(text), .constant_b = true, .other_tokens = {1}};
    trials.push_back({c, config, true});
  };
  add("200 243 40 TN bf16 batch=2", {0, 64, 64, 64, 2, 1, 1, 1});
  add("300 328 456 NN f16 epilogue=bias residual", {0, 128, 64, 64, 2, 2, 1, 1});
  add("200 200 136 NT bf16 epilogue=bgradb", {0, 64, 64, 64, 2, 1, 2, 1});
  add("200 136 200 TN bf16 batch=3 top_k=2 grouping=dispatch gate", {0, 128, 32, 64, 2, 1, 1, 1});
  add("70 264 72 TN bf16 batch=5 top_k=3 grouping=combine", {1, 32, 128, 64, 2, 2, 1, 1});
  add("200 136 300 NT bf16 batch=9 grouping=sums", {0, 128, 128, 64, 2, 1, 1, 1});
  return trials;
}

std::vector<Trial> widening_trials() {
  std::vector<Trial> trials;
  const auto add = [&](const char* text, const std::array<int, 8>& settings) {
    Config config = hopper_config(settings);
    config.settings["widen"] = 1;
    const Case c = {.problem = described(text), .constant_b = true, .other_tokens = {1}};
    trials.push_back({c, config, true});
  };
  add("5 144 1040 TN bf16 b_dtype=int4 group_size=128", {1, 8, 64, 256, 1, 1, 1, 2});
  add("70 200 392 TN f16 b_dtype=int4 group_size=32 zeros batch=2", {1, 32, 128, 64, 1, 1, 2, 1});
  add("3 64 32 TN bf16 b_dtype=e2m1 group_size=32", {1, 8, 64, 64, 1, 1, 1, 1});
  add("9 70 203 TN bf16 b_dtype=int4 group_size=1000 zeros", {1, 16, 64, 128, 1, 1, 1, 1});
  add("21 232 264 TN f16 b_dtype=e2m1 group_size=16 n2=64 n3=40", {1, 24, 64, 128, 1, 1, 1, 1});
  add("21 136 264 TN bf16 b_dtype=e2m1 group_size=16 gate", {1, 24, 128, 64, 2, 1, 1, 1});
  add("40 88 360 TN bf16 b_dtype=e2m1 group_size=32 batch=3 top_k=2 grouping=dispatch gate "
      "activation=swiglu_oai",
      {1, 16, 64, 128, 1, 1, 1, 1});
  add("60 72 136 TN bf16 b_dtype=int4 group_size=32 batch=5 top_k=3 grouping=combine",
      {1, 64, 64, 64, 1, 1, 1, 1});
  add("5 144 1040 TN bf16 b_dtype=int8 group_size=128", {1, 8, 64, 256, 1, 1, 1, 2});
  add("40 200 392 TN bf16 b_dtype=int8 group_size=32 zeros gate", {1, 32, 128, 64, 2, 1, 2, 1});
  add("9 70 203 TN f16 b_dtype=int8 group_size=1000 zeros", {1, 16, 64, 128, 1, 1, 1, 1});
  add("140 72 203 NN f32 batch=2 epilogue=bias", {0, 128, 64, 64, 2, 1, 2, 1});
  trials.back().call.values = Values::kSomeInfinite;
  add("9 136 400 TT f32 fast_math batch=2", {1, 64, 128, 64, 1, 1, 1, 2});
  add("9 136 203 TN bf16 b_dtype=int8 scale=row", {1, 16, 128, 128, 2, 1, 1, 1});
  add("9 200 720 TN f16 b_dtype=int8 scale=block", {1, 16, 128, 128, 1, 1, 1, 1});
  add("9 70 203 TN bf16 b_dtype=int4 group_size=32 zeros act_order batch=2",
      {1, 16, 64, 128, 1, 1, 1, 1});
  add("2 16 16500 TN f16 b_dtype=int4 group_size=128 group_count=140 act_order",
      {1, 8, 64, 512, 1, 1, 1, 2});
  return trials;
}

// Scales come four stages at a time, so the depths end at each place in such a window.
std::vector<Trial> block_scale_trials() {
  std::vector<Trial> trials;
  const auto add = [&](const char* text, const std::array<int, 8>& settings, bool overlaps) {
    Config config = hopper_config(settings);
    if (overlaps) {
      config.settings["overlap"] = 1;
    }
    trials.push_back({{.problem = described(text), .other_tokens = {1}}, config, true});
  };
  add("70 400 1100 TN e4m3 scale=block", {0, 64, 192, 128, 1, 1, 1, 1}, false);
  add("130 300 520 TN e4m3 scale=block epilogue=bgradb", {0, 256, 48, 128, 2, 1, 1, 1}, false);
  add("40 300 768 TN e4m3 scale=block", {1, 48, 256, 128, 2, 1, 1, 1}, false);
  add("130 350 896 TN e4m3 scale=block", {0, 128, 112, 128, 2, 2, 1, 1}, true);
  add("70 200 1280 TN e4m3 scale=block gate", {0, 64, 48, 128, 1, 1, 1, 1}, true);
  add("20 200 384 TN e4m3 scale=block batch=2", {1, 24, 64, 128, 1, 1, 1, 2}, true);
  add("40 136 520 TN e4m3 scale=block batch=3 top_k=2 grouping=dispatch gate",
      {1, 16, 128, 128, 2, 1, 1, 1}, true);
  add("20 200 512 TN int8 scale=block", {0, 64, 64, 128, 1, 1, 1, 1}, true);
  return trials;
}

std::vector<Trial> int8_trials() {
  std::vector<Trial> trials;
  const auto add = [&](const char* text, const std::array<int, 8>& settings) {
    trials.push_back(
        {{.problem = described(text), .other_tokens = {1}}, hopper_config(settings), true});
  };
  add("150 200 403 TN int8 scale=row epilogue=bias", {0, 256, 80, 128, 2, 1, 2, 1});
  add("20 136 1040 TN bf16 b_dtype=int8 scale=row quantize_a=row gate",
      {1, 24, 64, 256, 1, 1, 1, 2});
  add("40 88 368 TN int8 scale=row batch=3 top_k=2 grouping=dispatch",
      {1, 16, 64, 128, 1, 1, 1, 1});
  add("3 16 33024 TN int8 out_dtype=f32", {1, 8, 64, 512, 1, 1, 1, 1});
  return trials;
}

}  // namespace gemmd::conformance
