// Only a worker may open a CUDA context: one holds memory, and a fault leaves it dead for good.

#include <fmt/core.h>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class Contexts : public UnstartedDaemonTest {
 protected:
  void SetUp() override {
    const std::string folder = program_path("cuda_stand_in");
    if (!std::filesystem::exists(folder + "/libcuda.so.1")) {
      GTEST_SKIP() << "the stand-in for NVIDIA's driver is built only with the CUDA backend";
    }
    const char* usual = std::getenv("LD_LIBRARY_PATH");
    const std::string others = usual == nullptr ? "" : usual;
    setenv("LD_LIBRARY_PATH", (others.empty() ? folder : folder + ":" + others).c_str(), 1);
    daemon.start({}, "gemmd", "cuda:0");
    setenv("LD_LIBRARY_PATH", others.c_str(), 1);
  }
};

TEST_F(Contexts, TheDaemonOpensNoneWhateverItIsAsked) {
  ASSERT_EQ(client.device().model, "Stand-in");
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kE4M3}) {
    for (const int64_t m : {1, 333, 4096}) {
      EXPECT_EQ(client.query(problem_of(m, 4096, 4096, dtype)).match, Match::kDefault);
    }
  }
  import_text(export_text());
  client.check_cache();
  EXPECT_EQ(device_status().worker_starts, 0);

  const Ones call(client, problem_of(16, 16, 16));
  const std::string cause = "could not open the GPU";
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, cause, [&] { client.tune(call.gemm.problem); }));
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, cause, [&] { client.run(call.gemm); }));
  const std::string log = read_file(daemon.folder() / "log");
  EXPECT_THAT(log, HasSubstr("called cuDevicePrimaryCtxRetain"));
  EXPECT_THAT(log, ::testing::Not(HasSubstr(fmt::format("process {} called", daemon.pid()))));
}

}  // namespace
}  // namespace gemmd::test
