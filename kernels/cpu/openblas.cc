// The vendor's family. OpenBLAS multiplies only f32, so 16-bit inputs are widened for it, and
// whatever it cannot do to the sums is left to our epilogue.

#include "kernels/cpu/openblas.h"

#include <algorithm>
#include <climits>
#include <mutex>

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/packed_config.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/fail.h"
#include "kernels/formats.h"
#include "kernels/rounding.h"

namespace gemmd::cpu {
namespace {

constexpr int kCblasRowMajor = 101;
constexpr int kCblasNoTranspose = 111;
constexpr int kCblasTranspose = 112;

bool writes_output_itself(const Problem& p) {
  return p.a_dtype == DType::kF32 && p.out_dtype == DType::kF32 && !p.has_bias() &&
         p.activation == Activation::kNone && !p.pre_activation && !p.amax;
}

// B is widened in slabs of columns, so that it is still in the cache when it is multiplied.
int64_t slab_columns(const Problem& p) {
  constexpr int64_t kSlabElements = int64_t{1} << 20;
  constexpr int64_t kLeastColumns = 512;
  return std::min(p.n, std::max(kSlabElements / std::max<int64_t>(p.k, 1), kLeastColumns));
}

// Some lines of A or B as f32 in their stored order: in place, or else widened into `spare`.
Rows as_f32(const Gemm& gemm, Role role, int64_t batch, Range lines, float* spare, int threads) {
  const Factor factor(gemm, role, batch);
  const Operand& operand = gemm[role];
  const bool k_major = factor.is_k_major();
  if (gemm.problem.a_dtype == DType::kF32) {
    const Rows all{static_cast<float*>(operand.data) + batch * operand.batch_stride, operand.pitch};
    return k_major ? all.from(lines.first, 0) : all.from(0, lines.first);
  }
  constexpr int64_t kTaskRows = 64;
  const Range depth{0, gemm.problem.k};
  const Range stored_rows = k_major ? lines : depth;
  const Rows wide{spare, k_major ? depth.count : lines.count};
  parallel_for(ceil_div(stored_rows.count, kTaskRows), threads, [&](int64_t task, int /*slot*/) {
    const Range part = stored_rows.part(task * kTaskRows, kTaskRows);
    factor.read(k_major ? part : lines, k_major ? depth : part, wide.from(task * kTaskRows, 0));
  });
  return wide;
}

void call_sgemm(const Problem& p, int64_t columns, float alpha, Rows a, Rows b, float beta,
                Rows c) {
  openblas().sgemm(kCblasRowMajor, p.a_is_k_major() ? kCblasNoTranspose : kCblasTranspose,
                   p.b_is_k_major() ? kCblasTranspose : kCblasNoTranspose, p.m, columns, p.k, alpha,
                   a.data, a.pitch, b.data, b.pitch, beta, c.data, c.pitch);
}

// The workspace holds a slab's sums, and then for 16-bit inputs all of A and a slab of B.
class OpenblasKernel final : public Kernel {
 public:
  explicit OpenblasKernel(int threads) : threads_(threads) {}

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    if (std::max({gemm.a.pitch, gemm.b.pitch, gemm.out.pitch}) > INT_MAX) {
      return fmt::format("OpenBLAS takes pitches up to {}", INT_MAX);
    }
    if (writes_output_itself(gemm.problem) && gemm.scale_out.data != nullptr) {
      return "OpenBLAS has no scale_out";
    }
    if (writes_output_itself(gemm.problem) && gemm.alpha == 0) {
      return "with an alpha of 0 OpenBLAS would overlook NaN in A and B";
    }
    return openblas_refusal(gemm.problem, {});
  }

  size_t workspace_bytes(const Problem& p) const override {
    const int64_t widened = p.a_dtype == DType::kF32 ? 0 : (p.m + slab_columns(p)) * p.k;
    return writes_output_itself(p) ? 0 : (p.m * slab_columns(p) + widened) * sizeof(float);
  }

  void run(const Gemm& gemm, float* workspace) const override {
    static std::once_flag threads_started;
    if (openblas().set_threads != nullptr) {
      std::call_once(threads_started, openblas().set_threads, threads_);
    }
    const Problem& p = gemm.problem;
    const int threads = threads_worth_waking(p, threads_);
    Finisher finisher(gemm);
    for (int64_t batch = 0; batch < p.batch; ++batch) {
      if (writes_output_itself(p)) {
        float* out = static_cast<float*>(gemm.out.data) + batch * gemm.out.batch_stride;
        call_sgemm(p, p.n, gemm.alpha, as_f32(gemm, Role::kA, batch, {0, p.m}, nullptr, 1),
                   as_f32(gemm, Role::kB, batch, {0, p.n}, nullptr, 1), gemm.beta,
                   {out, gemm.out.pitch});
      } else {
        run_slabs(gemm, batch, workspace, threads, finisher);
      }
    }
    finisher.conclude(threads);
  }

 private:
  static void run_slabs(const Gemm& gemm, int64_t batch, float* workspace, int threads,
                        Finisher& finisher) {
    const Problem& p = gemm.problem;
    const int64_t slab = slab_columns(p);
    const Rows sums{workspace, slab};
    float* spare_a = sums[p.m];
    float* spare_b = p.a_dtype == DType::kF32 ? nullptr : spare_a + p.m * p.k;
    const Rows a = as_f32(gemm, Role::kA, batch, {0, p.m}, spare_a, threads);
    for (int64_t done = 0; done < p.n; done += slab) {
      const Range columns = Range{0, p.n}.part(done, slab);
      const Rows b = as_f32(gemm, Role::kB, batch, columns, spare_b, threads);
      call_sgemm(p, columns.count, 1, a, b, 0, sums);
      parallel_for(p.m, threads, [&](int64_t row, int /*slot*/) {
        finisher.finish(batch, row, columns, sums[row]);
      });
    }
  }

  int threads_;
};

}  // namespace

std::optional<std::string> openblas_refusal(const Problem& problem, const Config& config) {
  if (!config.settings.empty()) {
    return fmt::format("family {} has no setting {}", kOpenblasFamily,
                       config.settings.begin()->first);
  }
  if (is_fp8(problem.b_dtype) || problem.scale != Scale::kNone) {
    return "OpenBLAS has no FP8 and no scales";
  }
  if (problem.flops() == 0) {
    return "OpenBLAS is not used for an empty product";
  }
  return std::nullopt;
}

std::unique_ptr<Kernel> make_openblas_kernel(int threads) {
  if (openblas().sgemm == nullptr) {
    fail(ErrorCode::kUnsupported, "the plan needs OpenBLAS, which is {}", openblas().description);
  }
  return std::make_unique<OpenblasKernel>(threads);
}

}  // namespace gemmd::cpu
