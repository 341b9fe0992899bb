// The tensor cores, and the moves between their registers and shared memory. Sums are in FP32, or
// for int8 exact, in the order of K, so the hardware's truncation is not modelled.

#include <algorithm>
#include <bit>
#include <numeric>
#include <sstream>

#include "tests/kernels/cuda/stand_in/ptx.h"
#include "tests/kernels/emulation/elements.h"

namespace gemmd::emulated {
namespace {

using Line = std::array<float, 32>;  // Along K.
using WarpWords = std::array<Words, kWarpLanes>;

int lane_in_warp() { return static_cast<int>(this_lane().thread % kWarpLanes); }

Words words_of(const PtxOperand* o, int count) {
  Words words = {};
  std::transform(o, o + count, words.begin(), read<uint32_t>);
  return words;
}

// From a name such as "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16".
struct Form {
  explicit Form(std::string_view text) {
    const size_t start = text.find("aligned.m") + sizeof "aligned.";
    std::string name(text.substr(start, text.find(' ', start) - start));
    std::ranges::replace(name, '.', ' ');
    int rows = 0;
    char letter = 0;
    std::istringstream(name) >> rows >> letter >> columns >> letter >> depth;
    const bool is_integer = has(name, "s32 s8 s8");
    std::string a_name;
    std::string b_name;
    std::istringstream(name.substr(name.find(is_integer ? "s32" : "f32") + 3)) >> a_name >> b_name;
    a = is_integer ? DType::kInt8 : parse<DType>(a_name);
    b = is_integer ? DType::kInt8 : parse<DType>(b_name);
  }

  int columns = 0;
  int depth = 0;
  DType a;
  DType b;
};

// Four lanes hold a line of 32 bytes: its first half in their words `low`, and the rest in `high`.
Line line_in_registers(const WarpWords& warp, DType dtype, int line, int low, int high) {
  Line values = {};
  const int in_word = 4 / size_bytes(dtype);
  for (int k = 0; k < 8 * in_word; ++k) {
    const int word = k / in_word;
    values[k] = Elements(dtype, &warp[line * 4 + word % 4][word < 4 ? low : high])[k % in_word];
  }
  return values;
}

std::array<Line, 2> rows_in_registers(const WarpWords& warp, DType dtype) {
  const int row = lane_in_warp() / 4;
  return {line_in_registers(warp, dtype, row, 0, 2), line_in_registers(warp, dtype, row, 1, 3)};
}

// A tile as wgmma's descriptor gives it, with the swizzle of 128 bytes.
class DescribedTile {
 public:
  DescribedTile(uint64_t descriptor, DType dtype, bool transposed)
      : start_(field(descriptor, 0)),
        leading_bytes_(field(descriptor, 16)),
        stride_bytes_(field(descriptor, 32)),
        shift_(size_bytes(dtype) / 2),
        transposed_(transposed),
        elements_(dtype, this_lane().shared) {
    if (descriptor >> 62 != 1) {
      fault("the emulator knows only the swizzle of 128 bytes");
    }
  }

  Line line(uint32_t index) const {
    Line values = {};
    for (uint32_t k = 0; k < 32U >> shift_; ++k) {
      const uint32_t offset =
          transposed_
              ? index / 64 * leading_bytes_ + k / 8 * stride_bytes_ + k % 8 * 128 + index % 64 * 2
              : index / 8 * stride_bytes_ + index % 8 * 128 + (k << shift_);
      values[k] = elements_[swizzled(start_ + offset, 128) >> shift_];
    }
    return values;
  }

 private:
  static uint32_t field(uint64_t descriptor, int bit) { return (descriptor >> bit & 0x3FFF) << 4; }

  uint32_t start_;
  uint32_t leading_bytes_;
  uint32_t stride_bytes_;
  int shift_;
  bool transposed_;
  Elements elements_;
};

// A lane has two rows, and two neighbouring columns of every eight.
template <class ColumnAt>
void add_products(const std::vector<float*>& sums, const std::array<Line, 2>& rows,
                  const Form& form, ColumnAt column_at) {
  for (size_t i = 0; i < sums.size() / 2; ++i) {
    const Line column = column_at(static_cast<int>(i / 2 * 8 + i % 2) + lane_in_warp() % 4 * 2);
    for (size_t half = 0; half < 2; ++half) {
      float& sum = *sums[i / 2 * 4 + half * 2 + i % 2];
      const auto plus_products = [&](float start) {
        return std::inner_product(column.begin(), column.begin() + form.depth, rows[half].begin(),
                                  start);
      };
      if (form.a == DType::kInt8) {  // One instruction's products are exact in a float.
        sum = std::bit_cast<float>(std::bit_cast<int>(sum) + static_cast<int>(plus_products(0)));
      } else {
        sum = plus_products(sum);
      }
    }
  }
}

std::vector<float*> sums_of(const PtxOperand* o, const Form& form) {
  std::vector<float*> sums(form.columns / 2);
  std::transform(o, o + sums.size(), sums.begin(),
                 [](const PtxOperand& sum) { return static_cast<float*>(sum.place); });
  return sums;
}

void mma(const Form& form, const PtxOperand* o) {
  const WarpWords& warp = exchange(words_of(o + 4, 6));
  add_products(sums_of(o, form), rows_in_registers(warp, form.a), form,
               [&](int column) { return line_in_registers(warp, form.b, column, 4, 5); });
}

// After the sums come lhs, rhs, whether to add, and whether each that is in memory is transposed.
void wgmma(const Form& form, bool lhs_in_registers, const PtxOperand* o, const PtxOperand* lhs) {
  const PtxOperand* rhs = lhs + (lhs_in_registers ? 4 : 1);
  std::array<Line, 2> rows = {};
  if (lhs_in_registers) {
    rows = rows_in_registers(exchange(words_of(lhs, 4)), form.a);
  }
  const DescribedTile right(rhs->bits, form.b, rhs[lhs_in_registers ? 2 : 3].bits != 0);
  const DescribedTile left(lhs_in_registers ? rhs->bits : lhs->bits, form.a, rhs[2].bits != 0);
  groups_of(Queue::kProducts).add([=, sums = sums_of(o, form), adds = rhs[1].bits != 0]() mutable {
    if (!lhs_in_registers) {
      const uint32_t row = this_lane().thread % 128 / kWarpLanes * 16 + lane_in_warp() / 4;
      rows = {left.line(row), left.line(row + 8)};
    }
    for (float* sum : sums) {
      *sum = adds ? *sum : 0;
    }
    add_products(sums, rows, form, [&](int column) { return right.line(column); });
  });
}

// Four squares of 8 by 8, whose rows the lanes name in turn. A lane has a pair of each.
void move_squares(uint32_t address, bool transposed, bool loads, std::array<uint16_t, 8>& values) {
  const WarpWords& warp = exchange({address});
  for (int i = 0; i < 8; ++i) {
    const int along = lane_in_warp() % 4 * 2 + i % 2;
    const int across = lane_in_warp() / 4;
    auto* row = reinterpret_cast<uint16_t*>(
        shared_bytes(warp[i / 2 * 8 + (transposed ? along : across)][0], 16, 16));
    uint16_t& element = row[transposed ? across : along];
    (loads ? values[i] : element) = loads ? element : values[i];
  }
  exchange({});
}

}  // namespace

Ptx matrix_instruction(std::string_view text) {
  const bool transposed = has(text, ".trans");
  if (has(text, "ldmatrix")) {
    return [=](const PtxOperand* o) {
      std::array<uint16_t, 8> values = {};
      move_squares(o[4].bits, transposed, true, values);
      for (size_t i = 0; i < 4; ++i) {
        std::memcpy(o[i].place, &values[2 * i], 4);
      }
    };
  }
  if (has(text, "stmatrix")) {
    return [=](const PtxOperand* o) {
      std::array<uint16_t, 8> values = {};
      std::memcpy(values.data(), words_of(o + 1, 4).data(), sizeof values);
      move_squares(o[0].bits, transposed, false, values);
    };
  }
  if (has(text, "wgmma.commit_group")) {
    return [](const PtxOperand*) { groups_of(Queue::kProducts).commit(); };
  }
  if (has(text, "wgmma.wait_group")) {
    return [](const PtxOperand* o) {
      groups_of(Queue::kProducts).wait(o[0].bits);
      exchange({});
    };
  }
  if (has(text, "wgmma.mma_async")) {
    const int lhs = std::stoi(std::string(text.substr(text.find('%', text.find("}, ")) + 1)));
    return [form = Form(text), lhs, lhs_in_registers = has(text, "}, {")](const PtxOperand* o) {
      wgmma(form, lhs_in_registers, o, o + lhs);
    };
  }
  if (has(text, "mma.sync")) {
    return [form = Form(text)](const PtxOperand* o) { mma(form, o); };
  }
  return nullptr;
}

}  // namespace gemmd::emulated
