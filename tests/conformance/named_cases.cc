#include "tests/conformance/named_cases.h"

#include <sstream>

#include "kernels/core/fail.h"
#include "kernels/core/formats.h"
#include "kernels/core/problem_fields.h"

namespace gemmd::conformance {

Problem described(const std::string& text) {
  std::istringstream words(text);
  Problem p;
  std::string word;
  for (const char* name : {"m", "n", "k", "layout", "a_dtype"}) {
    words >> word;
    set_field(p, name, word);
  }
  p.b_dtype = p.a_dtype;
  p.out_dtype = usual_out_dtype(p.a_dtype);
  while (words >> word) {
    const size_t sign = word.find('=');
    if (!set_field(p, word.substr(0, sign), sign == word.npos ? "true" : word.substr(sign + 1))) {
      reject("'{}' in '{}' names no field", word, text);
    }
  }
  return p;
}

std::vector<Case> named_cases() {
  using enum Placement;
  const auto every_code = [](const std::string& text) {
    return Case{.problem = described(text + " out_dtype=f32"), .values = Values::kEveryCode};
  };
  return {
      {.problem = described("2304 768 4096 TN bf16 epilogue=bias")},
      {.problem = described("2304 768 4096 TN e4m3 scale=tensor")},
      {.problem = described("224 544 544 TN e4m3 scale=mx")},
      {.problem = described("224 544 544 NN e5m2 b_dtype=e4m3 scale=mx"),
       .scale_order = ScaleOrder::kTransposed},
      {.problem = described("224 544 544 NT e5m2 b_dtype=e4m3 scale=mx epilogue=bgradb"),
       .scale_order = ScaleOrder::kPadded},
      {.problem = described("224 544 544 TN e5m2 scale=mx"), .values = Values::kDistantScales},
      {.problem = described("224 544 544 TN e4m3 scale=block"), .other_tokens = {1, 700}},
      {.problem = described("224 544 544 TN e4m3 out_dtype=e4m3 scale=row amax"),
       .scale_out = true},
      {.problem = described("224 544 544 NN f32"), .alpha = 1},
      {.problem = described("224 544 544 TN f32 accumulate"),
       .values = Values::kSomeNan,
       .alpha = 0},
      {.problem = described("1 1 1 TN f32 epilogue=bias accumulate")},
      {.problem = described("1 1 1 NT e4m3 scale=mx epilogue=bias_bgradb amax")},
      {.problem = described("127 251 509 TT f16 epilogue=bias activation=gelu pre_activation")},
      // Only f32's limit tells the two GELUs apart.
      {.problem = described("37 53 71 TN f32 activation=gelu")},
      {.problem = described("37 53 71 TN f32 activation=gelu_tanh")},
      {.problem = described("37 53 71 TN f32 gate gate_bias activation=swiglu_oai"), .alpha = 1},
      {.problem = described("8 1536 2048 TN bf16 gate activation=silu"),
       .constant_b = true,
       .other_tokens = {1, 300}},
      {.problem = described("600 768 512 TN bf16 gate activation=silu pre_activation pre_gate")},
      {.problem = described("16 1024 2048 TN bf16 residual"), .residual_in_place = true},
      {.problem = described("8 1536 1024 TN bf16 n2=256 n3=256 epilogue=bias"),
       .constant_b = true,
       .other_tokens = {1, 300}},
      {.problem = described("300 528 512 TN bf16 n2=16")},
      {.problem = described("257 131 1031 NN bf16"), .a = kOdd, .b = kOdd, .out = kOdd},
      {.problem = described("129 65 33 TN f16"), .a = kPadded, .b = kPadded, .out = kPadded},
      {.problem = described("16 256 256 TN bf16"), .other_tokens = {0, 1, 17, 24, 2001}},
      {.problem = described("1 1024 4096 TN bf16"), .alpha = 1, .constant_b = true},
      {.problem = described("16 1024 4096 TN bf16 b_dtype=e4m3 scale=row"), .constant_b = true},
      {.problem = described("16 16 8192 TN f32")},
      {.problem = described("48 80 50257 NN bf16")},
      {.problem = described("40 50257 64 TN bf16")},
      {.problem = described("1152 896 100 NT bf16 out_dtype=f32 epilogue=bgradb accumulate"),
       .alpha = 1,
       .beta = 1,
       .other_tokens = {0, 1, 333}},
      {.problem = described("4 8 16 TN f16 batch=70000")},  // More than a grid's y or z.
      every_code("256 256 16 TN e4m3 b_dtype=e5m2"),
      every_code("256 256 16 NT e5m2 b_dtype=e4m3"),
      every_code("256 256 16 TN e4m3fnuz b_dtype=e5m2fnuz"),
      every_code("64 256 16 TN bf16 b_dtype=e4m3"),
      every_code("64 256 16 NN f16 b_dtype=e5m2fnuz"),
  };
}

std::vector<Case> empty_cases() {
  std::vector<Case> cases;
  for (const std::string sizes :
       {"0 24 40 TN bf16", "24 0 40 TN bf16", "24 40 0 TN bf16", "24 40 16 TN bf16 batch=0",
        "0 0 0 TN bf16", "24 40 0 NT e4m3 scale=mx", "24 0 40 NT e4m3 scale=mx"}) {
    cases.push_back(
        {.problem = described(
             sizes + " epilogue=bias_bgradb accumulate activation=relu pre_activation amax"),
         .scale_out = true});
  }
  for (const std::string sizes : {"0 24 40 TN bf16", "24 40 0 NN f32"}) {
    cases.push_back({.problem = described(sizes + " epilogue=bias gate gate_bias residual")});
    cases.push_back({.problem = described(sizes + " epilogue=bias n2=8 n3=3")});
  }
  cases.push_back({.problem = described("33 17 0 NN f32"), .out = Placement::kOdd});
  return cases;
}

std::vector<Case> small_cases() {
  using enum Placement;
  std::vector<Case> cases = {
      {.problem = described("144 272 208 TN bf16")},
      {.problem = described("144 80 208 NN f16 epilogue=bias accumulate")},
      {.problem = described("80 144 100 NT bf16 out_dtype=f32 epilogue=bgradb accumulate")},
      {.problem = described("48 48 80 TT f16 batch=2 activation=gelu pre_activation")},
      {.problem = described("5 144 2064 TN bf16"), .constant_b = true},
      {.problem = described("67 131 37 TN bf16"), .a = kOdd, .b = kShifted, .out = kOdd},
      {.problem = described("67 35 101 NT f32 epilogue=bias_bgradb")},
      {.problem = described("1 1 1 TN f16")},
      {.problem = described("144 80 272 TN e4m3 out_dtype=e4m3 scale=row amax"), .scale_out = true},
      {.problem = described("80 144 304 TN e4m3 scale=block")},
      {.problem = described("80 48 112 NT e5m2 b_dtype=e4m3 scale=mx epilogue=bgradb")},
      {.problem = described("19 45 77 NN e4m3fnuz scale=tensor")},
      {.problem = described("9 144 528 TN bf16 b_dtype=e4m3 scale=row")},
      {.problem = described("21 88 208 TN bf16 gate gate_bias pre_gate activation=silu residual")},
      {.problem = described("21 200 80 TN f16 n2=64 n3=8 epilogue=bias")},
  };
  for (Case& c : cases) {
    c.guarded = false;
  }
  return cases;
}

std::vector<Case> quantized_cases() {
  using enum Placement;
  return {
      {.problem = described("5 144 640 TN bf16 b_dtype=int4 group_size=128"),
       .constant_b = true,
       .other_tokens = {0, 1, 70}},
      {.problem = described("67 41 203 TN f16 b_dtype=int4 group_size=32 zeros epilogue=bias"),
       .a = kOdd,
       .b = kPadded},
      {.problem = described("40 203 75 NN bf16 b_dtype=int4 group_size=48 group_dtype=f16 zeros")},
      {.problem = described("9 50 200 TN f32 b_dtype=int4 group_size=64 zeros act_order batch=3")},
      {.problem = described("7 50 90 TN bf16 b_dtype=int4 group_size=32 group_count=4 act_order"),
       .a = kOdd,
       .other_tokens = {0, 40}},
      {.problem = described("33 90 40 NN f16 b_dtype=int8 group_size=32 group_count=5 act_order")},
      {.problem = described("20 35 150 TN f32 b_dtype=int8 group_size=1000 zeros batch=2"),
       .batching = Batching::kSharedB},
      {.problem = described("2 16 16500 TN bf16 b_dtype=int4 group_size=128 act_order")},
      {.problem = described("9 72 560 TN bf16 b_dtype=e2m1 group_size=16")},
      {.problem = described("9 72 560 TN f16 b_dtype=e2m1 group_size=16")},
      {.problem = described("17 72 176 TN f32 b_dtype=e2m1 group_size=32 accumulate")},
      {.problem = described("17 100 72 NN bf16 b_dtype=e2m1 group_size=16")},
      {.problem = described("21 88 208 TN bf16 b_dtype=e2m1 group_size=32 gate gate_bias "
                            "activation=swiglu_oai residual")},
      {.problem = described("21 120 80 TN f16 b_dtype=int4 group_size=16 n2=40 n3=8")},
      {.problem = described("24 40 0 TN bf16 b_dtype=int4 group_size=32 epilogue=bias")},
      {.problem = described("24 40 0 TN bf16 b_dtype=int4 group_size=128 group_count=1 act_order")},
      {.problem = described("24 0 40 TN bf16 b_dtype=e2m1 group_size=16")},
      {.problem = described("256 256 16 TN int8 out_dtype=f32"), .values = Values::kEveryCode},
      {.problem = described("256 256 16 TN bf16 b_dtype=int8 out_dtype=f32"),
       .values = Values::kEveryCode},
      {.problem = described("70 150 300 TN int8 scale=block"), .a = kOdd},
      {.problem = described("37 53 71 NT int8 scale=row epilogue=bias_bgradb"),
       .a = kOdd,
       .b = kShifted},
      {.problem = described("9 72 272 TN f16 b_dtype=int8 scale=block")},
      {.problem = described("9 72 272 TN f32 b_dtype=e4m3 scale=row")},
      {.problem = described("19 80 700 TN bf16 b_dtype=int8 scale=row quantize_a=row"),
       .a = kOdd,
       .values = Values::kSomeInfinite,
       .other_tokens = {0, 1, 40}},
      {.problem =
           described("19 144 1100 TN bf16 b_dtype=e4m3 scale=block quantize_a=block batch=2"),
       .values = Values::kSomeNan,
       .other_tokens = {3}},
      {.problem = described("3 16 9001 TN f16 b_dtype=int8 scale=row quantize_a=row")},
      {.problem = described("19 144 300 NN f32 b_dtype=e4m3fnuz scale=block quantize_a=row")},
      {.problem = described("21 88 208 TN f16 b_dtype=e5m2 scale=row quantize_a=row gate "
                            "activation=silu")},
      {.problem = described("24 40 0 TN bf16 b_dtype=e4m3 scale=row quantize_a=row epilogue=bias")},
  };
}

}  // namespace gemmd::conformance
