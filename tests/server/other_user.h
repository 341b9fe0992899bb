#pragma once

#include <sys/types.h>

#include <vector>

namespace gemmd::test {

// While it lives, this thread and the programs that it starts are an unprivileged user, whose own
// group has the same number. The test's other threads stay root.
class ActingAs {
 public:
  // Only root can, and only where such users exist.
  static bool is_possible();

  explicit ActingAs(uid_t user, const std::vector<gid_t>& other_groups = {});
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() { restore(); }

 private:
  void restore();

  gid_t former_group_;
  std::vector<gid_t> former_groups_;
};

}  // namespace gemmd::test
