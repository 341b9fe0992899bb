// usage: log_bench
// Reads a generated log of 125 MB and one of 1 GB, and compares their speeds. A quarter of the
// lines are another program's, and the rest are calls of 4096 distinct problems in three formats.

#include <fmt/core.h>
#include <sys/resource.h>

#include <ctime>
#include <streambuf>

#include "client/readers/inputs.h"

namespace {

constexpr int kProblems = 4096;
constexpr double kMostMegabytes = 100;
constexpr double kMostSlowdown = 1.25;

std::string round_of_calls() {
  std::string text;
  for (int m = 1; m <= kProblems; ++m) {
    text += fmt::format(
        "[2026-01-01 00:00:00][cublasLt][7][Trace][cublasLtMatmul] A=0X7F00 Adesc=[type=R_16BF "
        "rows=4096 cols=6144 ld=4096] B=0X8F00 Bdesc=[type=R_16BF rows=4096 cols={0} ld=4096] "
        "C=0X9F00 Cdesc=[type=R_16BF rows=6144 cols={0} ld=6144] D=0X9F00 Ddesc=[type=R_16BF "
        "rows=6144 cols={0} ld=6144] computeDesc=[computeType=COMPUTE_32F transa=OP_T] beta=0\n"
        "hipblaslt-bench -m 6144 -n {0} -k 4096 --transA T --transB N --a_type bf16_r --b_type "
        "bf16_r --c_type bf16_r --d_type bf16_r --beta 0.000000\n"
        "GemmTunableOp_BFloat16_TN,tn_6144_{0}_4096_ld_4096_4096_6144\n"
        "INFO step {0}: loss 2.71828, 31415 tokens/s\n",
        m);
  }
  return text;
}

class RepeatedText : public std::streambuf {
 public:
  RepeatedText(std::string text, uint64_t rounds) : text_(std::move(text)), rounds_(rounds) {}

 private:
  int_type underflow() override {
    if (rounds_ == 0) {
      return traits_type::eof();
    }
    --rounds_;
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_.front());
  }

  std::string text_;
  uint64_t rounds_;
};

// 0 if a call went missing.
double megabytes_per_s(double megabytes) {
  const std::string text = round_of_calls();
  const auto rounds = static_cast<uint64_t>(megabytes * 1e6 / text.size()) + 1;
  RepeatedText log(text, rounds);
  std::istream stream(&log);
  const std::clock_t start = std::clock();
  const auto entries = gemmd::read_inputs({"-"}, {}, stream).entries();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const double speed = rounds * text.size() / 1e6 / seconds;
  fmt::print("{:5.0f} MB: {:5.1f} s of processor time, {:.0f} MB/s\n", megabytes, seconds, speed);
  return entries.size() == kProblems && entries.back().calls == 3 * rounds ? speed : 0;
}

}  // namespace

int main() try {
  const double small = megabytes_per_s(125);
  const double large = megabytes_per_s(1000);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const double peak_megabytes = usage.ru_maxrss * 1024 / 1e6;
  fmt::print("time per byte, large over small: {:.2f} (at most {})\n", small / large,
             kMostSlowdown);
  fmt::print("peak memory: {:.0f} MB (at most {})\n", peak_megabytes, kMostMegabytes);
  return small > 0 && small <= kMostSlowdown * large && peak_megabytes <= kMostMegabytes ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
