// Finds an instruction by its text, and has those that concern one thread alone.

#include "tests/kernels/cuda/stand_in/ptx.h"

#include <fmt/core.h>

#include <map>

#include "kernels/core/formats.h"

namespace gemmd::emulated {
namespace {

using Operands = const PtxOperand*;

template <class Pair>
Ptx convert_pair(DType dtype) {
  return [=](Operands o) {
    write<Pair>(o[0], encode(dtype, read<float>(o[1])) | encode(dtype, read<float>(o[2]))
                                                             << 4 * sizeof(Pair));
  };
}

// Applies `combine` to each half of its two or three pairs of 16-bit values.
template <class Combine>
Ptx on_pairs(DType dtype, Combine combine) {
  return [=](Operands o) {
    const auto half = [&](int shift) {
      const auto value = [&](int i) { return decode(dtype, o[i].bits >> shift & 0xFFFF); };
      if constexpr (std::is_invocable_v<Combine, double, double>) {
        return encode(dtype, combine(value(0), value(1))) << shift;
      } else {
        return encode(dtype, combine(value(0), value(1), value(2))) << shift;
      }
    };
    write<uint32_t>(o[0], half(0) | half(16));
  };
}

Ptx scalar_instruction(std::string_view text) {
  using enum DType;
  const Ptx nothing = [](Operands) {};
  const std::vector<std::pair<std::string_view, Ptx>> known = {
      {"griddepcontrol", nothing},
      {"setmaxnreg", nothing},
      {"fence.", nothing},
      {"prefetch", nothing},
      {"createpolicy", nothing},
      {"cluster_ctarank",
       [](Operands o) { write<uint32_t>(o[0], this_lane().shared_address >> kRankShift); }},
      {"%clusterid",
       [](Operands o) {
         write<uint32_t>(o[0], this_lane().block[0] / this_grid().cluster_blocks);
       }},
      {"%nclusterid",
       [](Operands o) {
         write<uint32_t>(o[0], this_grid().blocks[0] / this_grid().cluster_blocks);
       }},
      {"mapa",
       [](Operands o) {
         write<uint32_t>(o[0], o[1].bits % (1 << kRankShift) | o[2].bits << kRankShift);
       }},
      {"elect.sync",
       [](Operands o) { write<uint32_t>(o[0], this_lane().thread % kWarpLanes == 0); }},
      {"128B.u8", [](Operands o) { write<uint32_t>(o[0], *read<const uint8_t*>(o[1])); }},
      {"128B.u32", [](Operands o) { write(o[0], *read<const uint32_t*>(o[1])); }},
      {"lop3.b32 %0, %0, %1, %2, 0x6A",
       [](Operands o) { write<uint32_t>(o[0], (o[0].bits & o[1].bits) ^ o[2].bits); }},
      {"lop3.b32 %0, %0, %1, %2, 0xE2",
       [](Operands o) {
         write<uint32_t>(o[0], (o[0].bits & o[1].bits) | (o[2].bits & ~o[1].bits));
       }},
      {"{low, low}", [](Operands o) { write<uint32_t>(o[0], (o[0].bits & 0xFFFF) * 0x10001); }},
      {"{high, high}", [](Operands o) { write<uint32_t>(o[0], (o[0].bits >> 16) * 0x10001); }},
      {"cvt.f32.f16", [](Operands o) { write(o[0], static_cast<float>(decode(kF16, o[1].bits))); }},
      {"f16x2.e4m3x2",
       [](Operands o) {
         write(o[0], encode(kF16, decode(kE4M3, o[1].bits & 0xFF)) |
                         encode(kF16, decode(kE4M3, o[1].bits >> 8)) << 16);
       }},
      {".e4m3x2.f32", convert_pair<uint16_t>(kE4M3)},
      {".e5m2x2.f32", convert_pair<uint16_t>(kE5M2)},
      {".f16x2.f32", convert_pair<uint32_t>(kF16)},
      {".bf16x2.f32", convert_pair<uint32_t>(kBF16)},
      {"fma.rn.bf16x2 %0, %0, %1, %0",
       on_pairs(kBF16, [](double x, double y) { return x * y + x; })},
      {"fma.rn.bf16x2 %0, %0, %1, %2",
       on_pairs(kBF16, [](double x, double y, double z) { return x * y + z; })},
      {"mul.rn.f16x2 %0, %0, %1", on_pairs(kF16, [](double x, double y) { return x * y; })},
      {"sub.rn.f16x2 %0, %0, %1", on_pairs(kF16, [](double x, double y) { return x - y; })},
      {"sub.rn.bf16x2 %0, %0, %1", on_pairs(kBF16, [](double x, double y) { return x - y; })},
      {"mul.rn.bf16x2 %0, %0, %1", on_pairs(kBF16, [](double x, double y) { return x * y; })}};
  for (const auto& [part, instruction] : known) {
    if (has(text, part)) {
      return instruction;
    }
  }
  return nullptr;
}

Ptx find_instruction(std::string_view text) {
  for (const auto find :
       {scalar_instruction, copy_instruction, barrier_instruction, matrix_instruction}) {
    if (Ptx instruction = find(text)) {
      return instruction;
    }
  }
  return [=](Operands) { fault(fmt::format("the emulator lacks the instruction {}", text)); };
}

}  // namespace

void execute_ptx(const char* text, const void*& found, const PtxOperand* operands) {
  static std::map<std::string_view, Ptx> instructions;
  if (found == nullptr) {
    found = &instructions.try_emplace(text, find_instruction(text)).first->second;
  }
  (*static_cast<const Ptx*>(found))(operands);
}

}  // namespace gemmd::emulated
