#pragma once

// What happens to a finished sum, for every kernel family: the contract, in its order.

#include "tiles.cuh"

namespace gemmd::device {

constexpr int kOutBytes = bytes_of(kOutType);
constexpr float kSwigluLimit = 7;

// Kernels fetch one matrix of the output's type ahead of the epilogue, the addend. It is C, or else
// the residual. Any other residual is read an element at a time.
constexpr bool kAddendIsResidual = kHasResidual && !kAccumulate && kResidualType == kOutType;
constexpr bool kHasAddend = kAccumulate || kAddendIsResidual;

// The normal distribution's share below -x, for x from 0 on. The polynomial is a minimax fit to its
// logarithm up to 6, within 4e-6, and falls from there on. It is shorter than erfcf().
DEVICE float rough_normal_tail(float x) {
  constexpr float kTerms[] = {-1.83472503e-6F, 6.15965109e-5F, -9.30510228e-4F, 8.50783009e-3F,
                              -5.39599359e-2F, -0.458464533F,  -1.15125096F,    -0.999995291F};
  float logarithm = kTerms[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) {
    logarithm = logarithm * x + kTerms[i];
  }
  return exp2f(logarithm);
}

DEVICE float activate(float v) {
  if constexpr (kActivation == kRelu) {
    return v < 0 ? 0 : v;  // Keeps NaN.
  } else if constexpr (kActivation == kGelu && kOutBytes < 4 && !kHasAmax) {
    const float tail = rough_normal_tail(fabsf(v));
    return v * (v < 0 ? tail : 1 - tail);
  } else if constexpr (kActivation == kGelu) {
    return 0.5F * v * erfcf(-0.70710678F * v);
  } else if constexpr (kActivation == kGeluTanh) {
    // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel.
    return __fdividef(v, 1 + __expf(-1.59576912F * v * (1 + 0.044715F * v * v)));
  } else if constexpr (kActivation == kSilu) {
    return __fdividef(v, 1 + __expf(-v));
  } else if constexpr (kActivation == kSwigluOai) {
    v = v > kSwigluLimit ? kSwigluLimit : v;
    return __fdividef(v, 1 + __expf(-1.702F * v));
  } else {
    return v;
  }
}

DEVICE float apply_gate(float g, float v) {
  if constexpr (kActivation == kSwigluOai) {
    v = (v > kSwigluLimit ? kSwigluLimit : v < -kSwigluLimit ? -kSwigluLimit : v) + 1;
  }
  return activate(g) * v;
}

// One thread's epilogue for one matrix of the batch. Elements outside the output may pass through
// it, and leave no trace.
class Epilogue {
 public:
  // With siblings, a tile's part of the output ends at `end_column`.
  DEVICE Epilogue(const GemmArguments& gemm, int batch, int end_column)
      : gemm_(gemm),
        batch_(batch),
        end_column_(end_column),
        factor_(gemm.alpha),
        gate_factor_(gemm.alpha),
        scale_out_(gemm.scale_out ? *gemm.scale_out : 1) {
    if constexpr (kScale == kTensorScale) {
      factor_ *= scale_at(gemm.scale_a, batch, 0, 0) * scale_at(gemm.scale_b, batch, 0, 0);
      gate_factor_ *=
          scale_at(gemm.scale_a, batch, 0, 0) * scale_at(weight_scales(gemm, 1), batch, 0, 0);
    }
  }

  DEVICE bool covers(int m, int n) const {
    return m < gemm_.m && n < (kSiblings > 1 ? end_column_ : gemm_.n);
  }

  // A tile's row `m`, in the output.
  static DEVICE int own_row(int m) { return m; }
  DEVICE bool has_row(int m) const { return m < gemm_.m; }

  // In a matrix of the output's shape and type.
  DEVICE char* address_in(const View& view, int m, int n) const {
    return view.data + index_in(view, batch_, m, n) * kOutBytes;
  }

  DEVICE const View& out() const { return gemm_.out; }

  DEVICE const View& addend() const {
    return kAddendIsResidual ? fused(gemm_).residual : gemm_.out;
  }

  // The values before the activation, or for weight 1 the gate's.
  DEVICE const View& kept(int weight) const {
    return kHasPreGate && weight == 1 ? fused(gemm_).pre_gate : gemm_.pre_activation;
  }

  // What a row or a column contributes, as it lies in memory. Callers fetch these, and the addend,
  // well ahead of the arithmetic. The output must not be empty.
  struct Line {
    float scale = 1;
    u32 bias_code = 0;
    float gate_scale = 1;
    u32 gate_bias_code = 0;
  };

  DEVICE Line row(int m) const {
    return {kScale == kRowScale
                ? scale_at(gemm_.scale_a, batch_, min(m, gemm_.m - 1) / kChoicesPerRow, 0)
                : 1};
  }

  DEVICE Line column(int n) const {
    n = min(n, gemm_.n - 1);
    const Sibling sibling = sibling_of(gemm_, n);
    return {kScale == kRowScale ? scale_at(gemm_.scale_b, batch_, n, 0) : 1,
            kHasBias ? bias_code(sibling.bias, n - sibling.first_column) : 0,
            kScale == kRowScale && kHasGate ? scale_at(weight_scales(gemm_, 1), batch_, n, 0) : 1,
            kHasGateBias ? bias_code(fused(gemm_).gate_bias, n) : 0};
  }

  DEVICE float addend_at(int m, int n) const {
    return kHasAddend && covers(m, n) ? load(kOutType, address_in(addend(), m, n), 0) : 0;
  }

  // What goes into the activation. Without a gate, its sum is not looked at.
  struct Inputs {
    float value;
    float gate;
  };

  DEVICE Inputs inputs(float sum, float gate_sum, Line row, Line column, float addend) const {
    Inputs in = {sum * (factor_ * row.scale * column.scale),
                 gate_sum * (gate_factor_ * row.scale * column.gate_scale)};
    if constexpr (kHasBias) {
      in.value += decode(kBiasType, column.bias_code);
    }
    if constexpr (kAccumulate) {
      in.value += gemm_.beta * addend;
    }
    if constexpr (kHasGateBias) {
      in.gate += decode(kBiasType, column.gate_bias_code);
    }
    return in;
  }

  // Stores those that the call asks for.
  DEVICE void keep(Inputs in, int m, int n) const {
    if (kHasPreActivation && covers(m, n)) {
      store(kPreActivationType, kept(0).data, index_in(kept(0), batch_, m, n), in.value);
    }
    if (kHasPreGate && covers(m, n)) {
      store(kPreActivationType, kept(1).data, index_in(kept(1), batch_, m, n), in.gate);
    }
  }

  // Returns the value to round and store.
  DEVICE float finish(Inputs in, float addend, int m, int n) {
    float v = kHasGate ? apply_gate(in.gate, in.value) : activate(in.value);
    if constexpr (kAddendIsResidual) {
      v += addend;
    } else if (kHasResidual && covers(m, n)) {
      const View& view = fused(gemm_).residual;
      v += load(kResidualType, view.data, index_in(view, batch_, m, n));
    }
    if (kHasAmax && covers(m, n)) {
      amax_bits_ = max(amax_bits_, __float_as_uint(v) & 0x7FFFFFFF);  // NaN sorts above infinity.
    }
    return v * scale_out_;
  }

  // Finishes and stores four neighbouring sums of a row, of which at least the first lies within
  // the output.
  DEVICE void store_four(const float (&sums)[4], const float (&gate_sums)[4],
                         const Line (&columns)[4], int m, int n) {
    const Line own_row = row(m);
    float values[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = addend_at(m, n + i);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Inputs in = inputs(sums[i], gate_sums[i], own_row, columns[i], values[i]);
      keep(in, m, n + i);
      values[i] = finish(in, values[i], m, n + i);
    }
    char* address = address_in(out(), m, n);
    if (covers(m, n + 3) && reinterpret_cast<u64>(address) % (4 * kOutBytes) == 0) {
      store_vector<kOutType>(address, values);
      return;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (covers(m, n + i)) {
        store(kOutType, address, i, values[i]);
      }
    }
  }

  // Takes the sum of row `m` of A, which must lie within it.
  DEVICE void store_row_sum(float sum, int m) const {
    const float scale =
        kScale == kTensorScale ? scale_at(gemm_.scale_a, batch_, 0, 0) : row(m).scale;
    const View& view = gemm_.bias_grad;
    store(kBiasGradType, view.data, index_in(view, batch_, 0, m), sum * scale);
  }

  // Takes a fragment of A times ones, for the 16 rows from `first_m` on.
  DEVICE void store_bias_grad(const float (&row_sums)[4], int first_m) const {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const int m = first_m + fragment_row(i);
      if (threadIdx.x % 4 == 0 && m < gemm_.m) {
        store_row_sum(row_sums[i], m);
      }
    }
  }

  // Whole warps call this last. The launcher has cleared amax.
  DEVICE void publish_amax() const {
    if constexpr (kHasAmax) {
      const u32 bits = __reduce_max_sync(0xFFFFFFFF, amax_bits_);
      if (threadIdx.x % 32 == 0) {
        atomicMax(gemm_.amax, bits);
      }
    }
  }

 private:
  DEVICE u32 bias_code(const View& bias, int column) const {
    return load_code(bytes_of(kBiasType), bias.data, index_in(bias, batch_, 0, column));
  }

  const GemmArguments& gemm_;
  int batch_;
  int end_column_;
  float factor_;
  float gate_factor_;
  float scale_out_;
  u32 amax_bits_ = 0;
};

}  // namespace gemmd::device
