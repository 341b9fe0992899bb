#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gemmd/config.h"
#include "gemmd/problem.h"

namespace gemmd::cpu {

inline constexpr std::string_view kOpenblasFamily = "openblas";

// The distribution's OpenBLAS, with 32-bit sizes.
struct Openblas {
  using Sgemm = void(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                     const float* a, int a_pitch, const float* b, int b_pitch, float beta, float* c,
                     int c_pitch);

  Sgemm* sgemm = nullptr;  // Null if the library is missing.
  // Null if the process had loaded the library before us: its settings are then not ours to change.
  void (*set_threads)(int threads) = nullptr;
  std::string description;  // "0.3.21 (SkylakeX)", or why it is missing.
};

// Loads it on the first call, with its symbols kept private, and starts none of its threads.
const Openblas& openblas();

// Whether or not the library is there.
std::optional<std::string> openblas_refusal(const Problem& problem, const Config& config);

}  // namespace gemmd::cpu
