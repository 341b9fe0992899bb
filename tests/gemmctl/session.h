#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "client/readers/json_value.h"
#include "tests/scratch_folder.h"

namespace gemmd {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

struct Finished {
  int status = 0;  // As a shell gives it: the exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

// A user's shell: a folder, with an address and a cache of its own in it. The programs are those
// beside the test's.
class Session {
 public:
  Session() = default;
  ~Session() { stop_daemon(); }

  void start_daemon();
  void stop_daemon();

  // Runs gemmctl in the folder. `arguments` is read by the shell.
  Finished run(const std::string& arguments) { return wait_for(start(arguments)); }
  pid_t start(const std::string& arguments);
  Finished wait_for(pid_t gemmctl);

  // Adds --json, and fails the test unless the status is 0.
  JsonValue json(const std::string& arguments);

  // Waits until a file in the folder has the text in it.
  void await(const std::string& file, const std::string& text) const;

  const ScratchFolder folder;

 private:
  pid_t spawn(const std::string& command) const;

  pid_t daemon_ = 0;
};

// One key's value in each item of an array, or in each item's problem.
std::vector<std::string> each(const JsonValue& array, const std::string& key);

}  // namespace gemmd
