#include "kernels/gpu/code_folder.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace gemmd::gpu {
namespace {

namespace fs = std::filesystem;

class CodeFolderTest : public testing::Test {
 protected:
  void SetUp() override { folder_.write("kernel", "code"); }
  void TearDown() override { fs::remove_all(root_); }

  void expect_unused(const fs::path& path) const {
    CodeFolder folder(path, kLimitBytes);
    EXPECT_EQ(folder.read("kernel"), std::nullopt);
    folder.write("other", "code");
    EXPECT_EQ(std::distance(fs::directory_iterator(path_), {}), 1);
  }

  static constexpr uint64_t kLimitBytes = 100'000;
  const fs::path root_ = testing::TempDir() + "gemmd-code-folder-" + std::to_string(getpid());
  const fs::path path_ = root_ / "kernels";
  CodeFolder folder_{path_, kLimitBytes};
};

TEST_F(CodeFolderTest, StaysWithinItsLimitAndKeepsWhatIsRead) {
  const std::string code(1000, 'x');
  for (int count = 0; count < 300; ++count) {
    folder_.write(std::to_string(count), code);
    ASSERT_EQ(folder_.read("kernel"), "code");
    uint64_t total_bytes = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(path_)) {
      total_bytes += file.file_size();
    }
    ASSERT_LE(total_bytes, kLimitBytes);
  }
  EXPECT_EQ(folder_.read("0"), std::nullopt);
  EXPECT_EQ(folder_.read("299"), code);
}

TEST_F(CodeFolderTest, IsMadePrivateAndNotUsedOnceOthersCanWriteIt) {
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
  for (const fs::perms others : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(path_, fs::perms::owner_all | others);
    expect_unused(path_);
  }
}

TEST_F(CodeFolderTest, IsNotUsedIfItOrTheLinkToItIsAnotherUsers) {
  const fs::path link = root_ / "link";
  fs::create_directory_symlink(path_, link);
  EXPECT_EQ(CodeFolder(link, kLimitBytes).read("kernel"), "code");
  if (lchown(link.c_str(), 60001, -1) != 0) {
    GTEST_SKIP() << "only root can give files to other users";
  }
  expect_unused(link);
  ASSERT_EQ(chown(path_.c_str(), 60001, -1), 0);
  expect_unused(path_);
}

}  // namespace
}  // namespace gemmd::gpu
